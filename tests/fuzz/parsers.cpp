// A libFuzzer target. docs/architecture.md has the command.
#include <cstdint>

#include "tests/parser_properties.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kiln::test::check_parsers({reinterpret_cast<const char*>(data), size});
  return 0;
}
