file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernel_src/*.hpp")
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} "-DROOT=${PROJECT_SOURCE_DIR}/kernel_src" -DOUTPUT=embedded.cpp -P
          "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  DEPENDS ${kernel_headers} "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/jit/worker/[^/]*$")
add_library(kiln_runtime OBJECT ${sources} embedded.cpp)
target_link_libraries(kiln_runtime PRIVATE kiln_internal)
# GCC would clear and copy a call's structs with `rep`, whose start-up is a good part of a launch's time.
target_compile_options(kiln_runtime PRIVATE $<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
target_compile_definitions(kiln_runtime PRIVATE KILN_VENDOR_DIR="${KILN_VENDOR_DIR}")
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(kiln_worker jit/worker/disassembler.cpp jit/worker/main.cpp jit/worker/resources.cpp)
target_link_libraries(kiln_worker PRIVATE kiln_internal kiln_cache nlohmann_json::nlohmann_json)
set_target_properties(kiln_worker PROPERTIES OUTPUT_NAME kiln-compile RUNTIME_OUTPUT_DIRECTORY
                                                                      "${PROJECT_BINARY_DIR}/libexec")

add_library(kiln SHARED)
add_library(kiln::kiln ALIAS kiln)
add_dependencies(kiln kiln_worker)
target_link_libraries(kiln PRIVATE kiln_runtime kiln_cache Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(kiln PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# Threads that wait for compile workers may outlive every Runtime, so dlclose must not unmap their code.
target_link_options(kiln PRIVATE LINKER:-z,nodelete)
# Each minor version has its own ABI.
set_target_properties(kiln PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(kiln PUBLIC cxx_std_20)
target_include_directories(kiln INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                                          "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/kernel_src>")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(kilnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
# A wheel cannot hold a symbolic link.
if(SKBUILD)
  set(namelink NAMELINK_SKIP)
endif()
install(TARGETS kiln EXPORT kiln LIBRARY DESTINATION lib ${namelink} INCLUDES DESTINATION include)
install(TARGETS kiln_worker RUNTIME DESTINATION libexec)
install(DIRECTORY include/kiln "${PROJECT_SOURCE_DIR}/kernel_src/kiln" DESTINATION include)
install(EXPORT kiln NAMESPACE kiln:: FILE kilnConfig.cmake DESTINATION lib/cmake/kiln)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kilnConfigVersion.cmake" DESTINATION lib/cmake/kiln)
