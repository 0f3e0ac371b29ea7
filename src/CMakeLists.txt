add_custom_command(OUTPUT generated/guest_build.hpp
    COMMAND "${CMAKE_COMMAND}" "-DGUEST=$<TARGET_FILE:cofferdam_guest>"
            "-DHELPER=$<TARGET_FILE:cofferdam_oci_helper>" -DHEADER=generated/guest_build.hpp
            -P "${PROJECT_SOURCE_DIR}/cmake/describe_guest.cmake"
    DEPENDS cofferdam_guest cofferdam_oci_helper "${PROJECT_SOURCE_DIR}/cmake/describe_guest.cmake" VERBATIM)
add_custom_target(cofferdam_generated DEPENDS generated/guest_build.hpp)

add_library(cofferdam
    base/async.cpp base/async_mutex.cpp base/background.cpp base/bounded_json.cpp base/clock.cpp base/digest.cpp
    base/encoding.cpp base/error.cpp base/json_writer.cpp base/log.cpp base/operation.cpp base/stats.cpp base/text.cpp
    base/guarded_path.cpp base/result.cpp base/units.cpp
    connection/cell_outputs.cpp connection/port_connection.cpp connection/change_budget.cpp connection/saved_folders.cpp
    connection/change_plan.cpp connection/container_starter.cpp connection/execution.cpp connection/file_protocol.cpp
    connection/guest_connection.cpp connection/input_queue.cpp connection/multiplexer.cpp connection/outcome.cpp
    connection/output_buffer.cpp connection/output_sink.cpp connection/tree_transfer.cpp connection/workspace_copier.cpp
    engine/child_process.cpp engine/direct_channel.cpp engine/embedded_files.cpp
    engine/guest_files.cpp engine/host_engine.cpp engine/make_engine.cpp engine/owner.cpp engine/prober.cpp
    engine/spec.cpp engine/start_caches.cpp engine/docker/api_engine.cpp engine/docker/attach_stream.cpp
    engine/docker/cli_engine.cpp engine/docker/docker_engine.cpp engine/docker/errors.cpp engine/docker/http_client.cpp
    engine/docker/image_build.cpp engine/docker/responses.cpp engine/docker/translation.cpp engine/kubernetes/errors.cpp
    engine/kubernetes/kubernetes_engine.cpp engine/kubernetes/manifest.cpp engine/kubernetes/pod_status.cpp
    engine/kubernetes/api_client.cpp engine/kubernetes/attached_pod.cpp engine/kubernetes/attachment.cpp
    engine/kubernetes/kubectl.cpp engine/kubernetes/kubectl_proxy.cpp engine/kubernetes/pod_calls.cpp
    engine/kubernetes/pod_watch.cpp engine/http_exchange.cpp
    engine/limits.cpp engine/probe_failure.cpp engine/user_plan.cpp engine/docker/platform.cpp
    engine/docker/image_events.cpp engine/docker/probe_errors.cpp
    engine/image_name.cpp engine/docker/docker_images.cpp engine/image_transfer.cpp engine/docker/snapshot_format.cpp
    engine/docker/docker_forks.cpp
    engine/oci/catalogue.cpp engine/oci/cgroups.cpp engine/oci/container.cpp engine/oci/helper.cpp
    engine/oci/image_archive.cpp engine/oci/image_record.cpp engine/oci/importer.cpp engine/oci/oci_engine.cpp
    engine/oci/oci_images.cpp engine/oci/platform.cpp engine/oci/tar_reader.cpp engine/oci/translation.cpp
    filetree/node.cpp filetree/node_stream.cpp layer_store/layout.cpp
    filetree/entry_access.cpp filetree/folder.cpp filetree/scan.cpp filetree/tree_deleter.cpp filetree/tree_packer.cpp
    filetree/tree_stream.cpp filetree/tree_unpacker.cpp filetree/tree_walker.cpp
    network/connection.cpp network/endpoints.cpp network/exchange.cpp network/message.cpp network/resolver.cpp
    network/jwt.cpp network/routes.cpp network/tokens.cpp network/tunnel.cpp network/upstream.cpp
    policy/approvals.cpp policy/audit.cpp policy/gate.cpp policy/gateway.cpp policy/rule_file.cpp policy/rules.cpp
    policy/shell_lexer.cpp policy/shell_reader.cpp policy/shell_word.cpp policy/timed_decision.cpp policy/wrappers.cpp
    policy/argument.cpp policy/find_filter.cpp policy/rule.cpp policy/rule_index.cpp policy/rule_warnings.cpp
    pool/adoption.cpp pool/container_group.cpp pool/pool.cpp pool/removal_retry_queue.cpp
    posix/accounts.cpp posix/file_system_user.cpp posix/files.cpp posix/staged_file.cpp
    protocol/frame.cpp
    request/field_values.cpp request/overlay.cpp request/setting.cpp request/table.cpp request/trust.cpp
    runner/container_lease.cpp runner/isolation_mode.cpp runner/maintenance.cpp
    runner/networking.cpp runner/pipeline.cpp runner/request_parts.cpp runner/run.cpp runner/runner.cpp
    runner/runner_impl.cpp runner/runner_options.cpp runner/running_command.cpp runner/sandbox.cpp
    runner/sandbox_impl.cpp runner/submit.cpp runner/validation.cpp runner/jobs/command_job.cpp runner/jobs/file_job.cpp
    runner/jobs/small_files.cpp runner/forks.cpp runner/ports.cpp runner/sandbox_watch.cpp runner/targets/resident_target.cpp
    runner/targets/container_target.cpp runner/targets/exec_target.cpp runner/targets/sandbox_target.cpp
    runner/image_watch.cpp runner/image_puller.cpp runner/mounts.cpp runner/snapshots.cpp runner/warm_python.cpp
    scheduler/admission.cpp scheduler/fair_share.cpp scheduler/ordered.cpp
    tool/arguments.cpp tool/bash_execute.cpp tool/excerpt.cpp tool/file_tools.cpp tool/registry.cpp
    tool/command_calls.cpp tool/content.cpp tool/python_execute.cpp tool/notes.cpp tool/screen_text.cpp tool/tool_backend.cpp
    workspace/change_commit.cpp workspace/change_scan.cpp workspace/checkout.cpp workspace/index.cpp
    workspace/path_resolver.cpp workspace/workspace_key.cpp
    workspace/record.cpp workspace/tenant_folder.cpp workspace/transfer.cpp workspace/workspace_lock.cpp
    workspace/staged_tree.cpp workspace/workspaces.cpp workspace/workspaces_impl.cpp)
add_library(cofferdam::cofferdam ALIAS cofferdam)
add_dependencies(cofferdam cofferdam_generated)
cofferdam_library(cofferdam)
if(NOT COFFERDAM_UNITY_BUILD)
    cofferdam_precompile_asio(cofferdam)
endif()
target_compile_features(cofferdam PUBLIC cxx_std_20)
target_include_directories(cofferdam
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(cofferdam PUBLIC Boost::headers Boost::json Threads::Threads
    PRIVATE LibArchive::LibArchive OpenSSL::SSL spdlog::spdlog)
if(TARGET Boost::process)
    target_link_libraries(cofferdam PRIVATE Boost::process)
else()
    target_compile_definitions(cofferdam PRIVATE BOOST_PROCESS_USE_STD_FS)
endif()

set(docker "${PROJECT_SOURCE_DIR}/docker")
target_compile_definitions(cofferdam PRIVATE COFFERDAM_DOCKER_FOLDER="${docker}")
set_source_files_properties(engine/embedded_files.cpp PROPERTIES
    OBJECT_DEPENDS "${docker}/guest/Dockerfile;${docker}/sandbox/Dockerfile;${docker}/sandbox/build.sh;${docker}/sandbox/data.Dockerfile")

# These two are rebuilt when what they embed changes, and need no Asio.
set_source_files_properties(engine/embedded_files.cpp engine/guest_files.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
# The static program replaces this object.
set_source_files_properties(base/log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
cofferdam_unity_group(cofferdam runner
    base connection filetree policy pool posix protocol runner scheduler tool workspace)
cofferdam_unity_group(cofferdam engine engine network request)
cofferdam_unity_group(cofferdam oci engine/oci layer_store)
