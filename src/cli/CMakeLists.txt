find_package(CLI11 2 REQUIRED)

# The parts that do no I/O, which the tests use too.
add_library(cofferdam_cli_formats STATIC
    container_probe.cpp doctor_checks.cpp progress.cpp
    ../mcp/server.cpp
    ../rpc/field_values.cpp ../rpc/request_fields.cpp ../rpc/trust.cpp
    ../rpc/batch_line.cpp ../rpc/json_rpc.cpp ../rpc/line_splitter.cpp ../rpc/request_json.cpp ../rpc/result_json.cpp)
cofferdam_host_target(cofferdam_cli_formats)
target_include_directories(cofferdam_cli_formats PUBLIC ..)
target_link_libraries(cofferdam_cli_formats PUBLIC cofferdam::cofferdam Boost::json)

add_executable(cofferdam_program
    application.cpp batch.cpp batch_sandboxes.cpp doctor.cpp gc.cpp image.cpp main.cpp mcp.cpp network.cpp
    pull.cpp
    option_groups.cpp policy.cpp run.cpp workspace.cpp)
add_executable(cofferdam::program ALIAS cofferdam_program)
cofferdam_host_target(cofferdam_program)

set_target_properties(cofferdam_program PROPERTIES OUTPUT_NAME cofferdam EXPORT_NAME program)
target_link_libraries(cofferdam_program PRIVATE cofferdam_cli_formats cofferdam::sqlite CLI11::CLI11 spdlog::spdlog)

target_compile_definitions(cofferdam_program PRIVATE COFFERDAM_VERSION="${PROJECT_VERSION}")

# The program only parses options and calls the library, so further optimisation would only lengthen the first build.
target_compile_options(cofferdam_program PRIVATE $<$<CONFIG:Release>:-Og>)
cofferdam_unity_group(cofferdam_cli_formats commands cli mcp rpc)
cofferdam_unity_group(cofferdam_program commands cli)
