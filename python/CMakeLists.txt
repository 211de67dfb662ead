find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2 CONFIG REQUIRED)
find_package(dlpack REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
target_link_libraries(_core PRIVATE kiln kiln_internal dlpack::dlpack)
# As for kiln_runtime: the start-up latency of `rep` dominates the copies of a Tensor.
target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
# Unlike RUNPATH, RPATH keeps the interpreter's own search paths in effect. Otherwise importing Kiln first would load
# the system's libstdc++, which is too old for the PyTorch of a conda environment.
target_link_options(_core PRIVATE "LINKER:--disable-new-dtags")
set(package "${PROJECT_BINARY_DIR}/python/kiln")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")

# The build tree holds an importable package.
file(MAKE_DIRECTORY "${package}")
file(GLOB modules CONFIGURE_DEPENDS kiln/*.py kiln/*.pyi kiln/py.typed kiln/nn)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(RELATIVE_PATH target_path "${package}" "${module}")
  file(CREATE_LINK "${target_path}" "${package}/${name}" SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
endif()
