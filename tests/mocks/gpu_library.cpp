// A GPU library that runs nothing, for tests of device selection. With MOCK_CUDA it is libcuda, else libamdhip64.
// MOCK_HIP_DEVICES lists the processors, and MOCK_LOG names a file that logs the name of each call.
// While MOCK_CAPTURE is set, it acts as HIP does during a graph capture. With MOCK_WSL, as ROCm 7.2.1 does under WSL2.
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "runtime/device/gpu_api.hpp"

namespace {

using namespace kiln::gpu;

std::vector<std::string> list_processors() {
#ifdef MOCK_CUDA
  return {"sm_80"};
#else
  const char* names = std::getenv("MOCK_HIP_DEVICES");
  const bool needs_dxg_detection =
      std::getenv("MOCK_WSL") != nullptr && std::getenv("HSA_ENABLE_DXG_DETECTION") == nullptr;
  std::istringstream stream(names == nullptr || needs_dxg_detection ? "" : names);
  return {std::istream_iterator<std::string>(stream), {}};
#endif
}

template <class T>
void write_result(void* argument, T value) {
  *static_cast<T*>(argument) = value;
}

std::intptr_t handle_call(std::string_view member, void* first, void* second) {
  if (const char* path = std::getenv("MOCK_LOG"); std::FILE* log = path != nullptr ? std::fopen(path, "a") : nullptr) {
    std::fprintf(log, "%s\n", std::string(member).c_str());
    std::fclose(log);
  }
  const auto integer_argument = static_cast<int>(reinterpret_cast<std::intptr_t>(second));
  if (member == "initialise") return list_processors().empty() ? kNoDevice : 0;
  if (member == "create_pool" && std::getenv("MOCK_CAPTURE") != nullptr) return kUnsupportedInCapture;
  if (member == "get_error_string") return reinterpret_cast<std::intptr_t>("mock error");
  if (member == "get_device_count") write_result(first, static_cast<int>(list_processors().size()));
  if (member == "get_device_attribute")
    write_result(first, integer_argument == cuda::kMajor ? 8 : integer_argument == cuda::kMinor ? 0 : 16);
  if (member == "get_pointer_attribute") write_result(first, 0);
  if (member == "get_device_properties")
    list_processors().at(integer_argument).copy(static_cast<char*>(first) + hip::kArchitectureOffset, 255);
  alignas(16) static char handle_target = 0;
  if (member == "create_pool" || member == "find_function" || member.starts_with("allocate"))
    write_result(first, &handle_target);
  return 0;
}

}  // namespace

// The arguments that are read are the first two, which are integers or pointers.
#define KILN_MOCK_AS(name, member) \
  extern "C" std::intptr_t name(void* first, void* second) { return handle_call(#member, first, second); }

// NOLINTBEGIN(readability-identifier-naming)
#ifdef MOCK_CUDA
#define KILN_MOCK(member, hip_name, cuda_name, ...) KILN_MOCK_AS(cuda_name, member)
KILN_CUDA_FUNCTIONS(KILN_MOCK)
#else
#define KILN_MOCK(member, hip_name, cuda_name, ...) KILN_MOCK_AS(hip_name, member)
KILN_HIP_FUNCTIONS(KILN_MOCK)
#endif
KILN_SHARED_FUNCTIONS(KILN_MOCK)
KILN_OPTIONAL_SHARED_FUNCTIONS(KILN_MOCK)
// NOLINTEND(readability-identifier-naming)
