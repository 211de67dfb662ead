find_package(CLI11 2 REQUIRED)
find_package(indicators REQUIRED)

add_executable(kiln_cli main.cpp calibrate_command.cpp calibration_problems.cpp build_commands.cpp info_commands.cpp jobs.cpp report.cpp run_commands.cpp)
target_link_libraries(kiln_cli PRIVATE kiln kiln_internal CLI11::CLI11 indicators::indicators nlohmann_json::nlohmann_json)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # CLI11 alone is half the build time
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS kiln_cli RUNTIME DESTINATION bin)
