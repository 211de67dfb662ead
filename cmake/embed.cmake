# Writes the headers under ROOT into OUTPUT, as the table that runtime/jit/embedded.hpp declares.
file(GLOB_RECURSE names RELATIVE "${ROOT}" "${ROOT}/*.hpp")
set(table "")
foreach(name IN LISTS names)
  file(READ "${ROOT}/${name}" text)
  string(APPEND table "    EmbeddedFile{\"${name}\", R\"kiln(${text})kiln\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include <array>
#include \"runtime/jit/embedded.hpp\"
std::span<const kiln::EmbeddedFile> kiln::get_kernel_sources() {
  static constexpr std::array kFiles = {
${table}  };
  return kFiles;
}
")
