find_package(Catch2 3 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kiln_tests ${sources})
target_compile_options(kiln_tests PRIVATE -O0)
target_link_libraries(kiln_tests PRIVATE kiln_runtime kiln_cache kiln_internal Catch2::Catch2WithMain)
# Catch2 may come with a newer C++ runtime than the compiler's, which it then finds for itself.
target_link_options(kiln_tests PRIVATE LINKER:--allow-shlib-undefined)
add_dependencies(kiln_tests kiln_worker)
