add_custom_command(OUTPUT generated/guest_build.hpp
    COMMAND "${CMAKE_COMMAND}" "-DGUEST=$<TARGET_FILE:cofferdam_guest>" -DHEADER=generated/guest_build.hpp
            -P "${PROJECT_SOURCE_DIR}/cmake/describe_guest.cmake"
    DEPENDS cofferdam_guest "${PROJECT_SOURCE_DIR}/cmake/describe_guest.cmake" VERBATIM)
add_custom_target(cofferdam_generated DEPENDS generated/guest_build.hpp)

add_library(cofferdam
    bridge/connection.cpp bridge/exchange.cpp bridge/message.cpp bridge/places.cpp bridge/routes.cpp bridge/tokens.cpp
    bridge/tunnel.cpp bridge/upstream.cpp
    engine/attach_stream.cpp engine/child.cpp engine/direct_channel.cpp engine/docker_api.cpp engine/docker_cli.cpp
    engine/docker_engine.cpp engine/docker_http.cpp engine/docker_translation.cpp engine/guest_files.cpp
    engine/host.cpp engine/image_build.cpp engine/kubernetes.cpp engine/owner.cpp engine/pod.cpp engine/spec.cpp
    link/change_plan.cpp link/courier.cpp link/execution.cpp link/file_job.cpp link/guest_link.cpp link/multiplexer.cpp link/outcome.cpp
    link/output_buffer.cpp link/starter.cpp link/streams.cpp
    policy/approvals.cpp policy/audit.cpp policy/consultation.cpp policy/gate.cpp policy/gateway.cpp
    policy/rule_file.cpp policy/rules.cpp policy/shell_lexer.cpp policy/shell_reader.cpp policy/shell_word.cpp
    policy/wrappers.cpp
    pool/pool.cpp pool/stragglers.cpp
    protocol/frame.cpp protocol/marks.cpp protocol/tree.cpp
    runner/box.cpp runner/core.cpp runner/execute.cpp runner/inheritance.cpp runner/launching.cpp runner/prober.cpp
    runner/run.cpp runner/runner.cpp runner/running_command.cpp runner/sandbox.cpp runner/tenure.cpp
    runner/networking.cpp runner/validation.cpp
    scheduler/admission.cpp scheduler/fair_share.cpp scheduler/ordered.cpp
    support/asio.cpp support/background.cpp support/bounded_json.cpp support/digest.cpp support/encoding.cpp
    support/error.cpp support/files.cpp support/folder.cpp support/json_writer.cpp support/log.cpp support/stats.cpp
    support/staged_file.cpp support/text.cpp
    tool/arguments.cpp tool/bash_execute.cpp tool/excerpt.cpp tool/file_tools.cpp tool/registry.cpp
    tool/workplace.cpp
    workspace/checkout.cpp workspace/cursor.cpp workspace/depot.cpp workspace/index.cpp workspace/mirror.cpp
    workspace/survey.cpp workspace/transfer.cpp workspace/turn.cpp workspace/workspaces.cpp)
add_library(cofferdam::cofferdam ALIAS cofferdam)
add_dependencies(cofferdam cofferdam_generated)
cofferdam_library(cofferdam)
cofferdam_precompile_asio(cofferdam)
target_compile_features(cofferdam PUBLIC cxx_std_20)
target_include_directories(cofferdam
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(cofferdam PUBLIC Boost::headers Boost::json Threads::Threads
    PRIVATE LibJWT::jwt OpenSSL::SSL spdlog::spdlog)
if(TARGET Boost::process)
    target_link_libraries(cofferdam PRIVATE Boost::process)
else()
    target_compile_definitions(cofferdam PRIVATE BOOST_PROCESS_USE_STD_FS)
endif()

set(docker "${PROJECT_SOURCE_DIR}/docker")
target_compile_definitions(cofferdam PRIVATE COFFERDAM_DOCKER_FOLDER="${docker}")
set_source_files_properties(engine/image_build.cpp PROPERTIES
    OBJECT_DEPENDS "${docker}/sandbox/Dockerfile;${docker}/sandbox/build.sh")
