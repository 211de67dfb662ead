#include "runtime/jit/include_inliner.hpp"

#include "tests/support.hpp"

namespace kiln::test {

TEST_CASE("the include inliner writes each header once, and rejects one that it would change") {
  constexpr auto kHeaders = std::to_array<EmbeddedFile>({
      {"base", "#pragma once\nint base;\n"},
      {"user", "// A comment.\n#pragma once\n\n#include \"base\"\n#include \"base\"\nint user;\n"},
      {"late_include", "#pragma once\nint early;\n#include \"base\"\n"},
      {"missing_include", "#pragma once\n#include \"absent\"\n"},
      {"unguarded", "int unguarded;\n"},
  });
  IncludeInliner inliner(kHeaders);
  CHECK_THROWS_WITH(inliner.include("late_include"), ContainsSubstring("has code before an #include"));
  CHECK_THROWS_WITH(inliner.include("missing_include"), "the kernel header absent does not exist");
  CHECK_THROWS_WITH(inliner.include("unguarded"), ContainsSubstring("lacks #pragma once"));
  inliner.include("user");
  const std::string source = std::move(inliner).take();
  CHECK(source == "\n// ---- base\nint base;\n\n// ---- user\n// A comment.\nint user;\n");
}

TEST_CASE("every kernel header can be inlined") {
  IncludeInliner inliner;
  for (const EmbeddedFile& header : get_kernel_sources()) inliner.include(header.name);
  const std::string source = std::move(inliner).take();
  for (const EmbeddedFile& header : get_kernel_sources())
    CHECK(source.contains(fmt::format("// ---- {}\n", header.name)));
}

}  // namespace kiln::test
