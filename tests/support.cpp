#include "tests/support.hpp"

#include <fstream>
#include <map>

#include "runtime/util/environment.hpp"
#include "runtime/util/libraries.hpp"

namespace kiln::test {

const Runtime& runtime() {
  static const Runtime kRuntime;
  return kRuntime;
}

void require_gpu() {
  if (runtime().target().simulated || runtime().target().compute_units < 16) SKIP("needs a GPU");
}

void require_hopper_features() {
  if (apply_environment({}).portable) SKIP("KILN_PORTABLE is set");
}

void require_hiprtc() {
  if (find_library(Library::hiprtc).empty()) SKIP("needs hipRTC");
}

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "kiln-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryDirectory::write(const std::string& name, const std::string& content) const {
  std::ofstream(path_ / name, std::ios::binary) << content;
  if (content.starts_with("#!")) std::filesystem::permissions(path_ / name, std::filesystem::perms::owner_all);
  return path_ / name;
}

RandomGenerator::RandomGenerator(std::uint64_t salt)
    : engine_(salt + 1000 * parse_number<std::uint64_t>(get_env("KILN_TEST_SEED")).value_or(0)) {}

int RandomGenerator::scale_case_count(int default_count) {
  return std::max(1, static_cast<int>(default_count * parse_number<double>(get_env("KILN_TEST_SCALE")).value_or(1)));
}

Solution RandomGenerator::select_config(const Runtime& test_runtime, const std::string& problem_string) {
  INFO(problem_string);
  const Request request = parse_request(problem_string);
  std::map<Loop, std::vector<Solution>> candidates_by_loop;
  for (Solution& solution : test_runtime.compiler().list_candidates(request.problem, request.config))
    candidates_by_loop[solution.instance.traits().config.loop].push_back(std::move(solution));
  const std::vector<Solution>& solutions =
      std::next(candidates_by_loop.begin(), generate_integer(0, static_cast<int>(candidates_by_loop.size()) - 1))
          ->second;
  return solutions[engine_() % solutions.size()];
}

Solution find_solution(const Runtime& test_runtime, const std::string& problem_string) {
  INFO(problem_string);
  const Request request = parse_request(problem_string);
  return test_runtime.compiler().find_solution(request.problem, request.config);
}

void verify_all(const Runtime& test_runtime, const std::vector<Solution>& solutions) {
  test_runtime.compiler().build(solutions);
  for (const Solution& solution : solutions) {
    for (const bool is_exact : {false, true}) {
      INFO("kiln run --device " << test_runtime.device_name() << (is_exact ? " --integers --padded " : " ")
                                << to_string(solution.problem) << ' ' << to_string(solution.instance.traits().config));
      const VerificationResult verification =
          Profiler(test_runtime, solution.problem, {.uses_integers = is_exact, .is_padded = is_exact})
              .verify(test_runtime.plan(solution));
      INFO(verification.failure_message);
      CHECK(verification.passed);
    }
  }
}

void verify_all(const std::vector<std::string>& problems) {
  std::vector<Solution> solutions;
  solutions.reserve(problems.size());
  for (const std::string& problem_string : problems) solutions.push_back(find_solution(runtime(), problem_string));
  verify_all(runtime(), solutions);
}

}  // namespace kiln::test
