find_package(CLI11 2 REQUIRED)

# The parts that use no standard stream, which the tests use too.
add_library(cofferdam_cli_formats STATIC
    container_probe.cpp doctor_checks.cpp header_file.cpp progress.cpp terminal_filter.cpp
    ../batch/claims.cpp ../batch/line.cpp ../batch/server.cpp
    ../mcp/elicitation.cpp ../mcp/server.cpp ../mcp/tool_calls.cpp
    ../rpc/call_table.cpp ../rpc/json_rpc.cpp ../rpc/line_splitter.cpp ../rpc/report_json.cpp ../rpc/request_json.cpp
    ../rpc/message.cpp ../rpc/output_queue.cpp ../rpc/result_json.cpp ../rpc/transfer.cpp
    ../serve/call.cpp ../serve/command_methods.cpp ../serve/runner_methods.cpp ../serve/sandbox_methods.cpp
    ../serve/parameters.cpp ../serve/port_forward.cpp ../serve/server.cpp ../serve/session.cpp ../serve/workspace_methods.cpp)
cofferdam_host_target(cofferdam_cli_formats)
target_include_directories(cofferdam_cli_formats PUBLIC ..)
target_link_libraries(cofferdam_cli_formats PUBLIC cofferdam::cofferdam Boost::json)
cofferdam_unity_group(cofferdam_cli_formats commands batch cli mcp rpc serve)

add_library(cofferdam_commands OBJECT
    application.cpp batch.cpp doctor.cpp gc.cpp image.cpp key.cpp listen.cpp main.cpp mcp.cpp network.cpp
    option_groups.cpp policy.cpp run.cpp serve.cpp service_options.cpp setting_options.cpp stdio_session.cpp workspace.cpp)
cofferdam_host_target(cofferdam_commands)
target_link_libraries(cofferdam_commands PUBLIC cofferdam_service cofferdam::sqlite CLI11::CLI11)
target_compile_definitions(cofferdam_commands PRIVATE COFFERDAM_VERSION="${PROJECT_VERSION}")
# The commands only parse options and call the library, so further optimisation would only lengthen the first build.
target_compile_options(cofferdam_commands PRIVATE $<$<CONFIG:Release>:-Og>)
set_target_properties(cofferdam_cli_formats cofferdam_commands PROPERTIES POSITION_INDEPENDENT_CODE ON)
cofferdam_unity_group(cofferdam_commands commands cli)

add_executable(cofferdam_program stderr_logger.cpp)
add_executable(cofferdam::program ALIAS cofferdam_program)
cofferdam_host_target(cofferdam_program)
set_target_properties(cofferdam_program PROPERTIES OUTPUT_NAME cofferdam EXPORT_NAME program)
target_link_libraries(cofferdam_program PRIVATE cofferdam_commands spdlog::spdlog)

if(COFFERDAM_BUILD_STATIC_PROGRAM)
    include("${PROJECT_SOURCE_DIR}/cmake/static_program.cmake")
endif()
