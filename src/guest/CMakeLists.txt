add_library(cofferdam_guest_code OBJECT
    erase_memory.cpp frame_writer.cpp main.cpp posix.cpp session.cpp stream_cipher.cpp tunnel.cpp users.cpp
    environment/cgroup.cpp environment/clean_environment.cpp environment/container_environment.cpp
    environment/hardening.cpp environment/host_environment.cpp environment/mounts.cpp environment/process_settings.cpp
    environment/scratch.cpp environment/sysv_ipc.cpp
    files/content.cpp files/entries.cpp files/file_service.cpp files/line_ends.cpp files/saved_folders.cpp files/tree_restorer.cpp
    files/trees.cpp
    jobs/exclusive_job.cpp jobs/exclusive_mode.cpp jobs/job.cpp jobs/launcher.cpp jobs/output_pump.cpp jobs/variables.cpp
    jobs/command_files.cpp jobs/large_script.cpp jobs/waiting_job.cpp
    limits/container_guards.cpp limits/disk_scan.cpp limits/disk_watch.cpp limits/socket_watch.cpp
    limits/write_meter.cpp pod/confinement.cpp pod/pod_init.cpp
    python/cell_job.cpp python/interpreter.cpp python/message_socket.cpp python/python_template.cpp
    sandbox/process_tracker.cpp sandbox/sandbox_mode.cpp sandbox/shell.cpp sandbox/shell_fifos.cpp sandbox/shell_job.cpp
    sandbox/cpu_meter.cpp sandbox/resident.cpp sandbox/shell_script.cpp sandbox/tagged_job.cpp sandbox/usage_reporter.cpp
    seccomp/allow_list.cpp seccomp/filter_builder.cpp seccomp/seccomp_filter.cpp seccomp/supervisor.cpp
    workspace/kept_copy.cpp workspace/read_only_guard.cpp workspace/set_id_guard.cpp
    ../filetree/entry_access.cpp ../filetree/folder.cpp ../filetree/scan.cpp ../filetree/tree_deleter.cpp
    ../filetree/tree_packer.cpp ../filetree/tree_stream.cpp ../filetree/tree_unpacker.cpp ../filetree/tree_walker.cpp
    ../filetree/node.cpp ../filetree/node_reader.cpp ../filetree/node_stream.cpp ../filetree/node_writer.cpp
    ../posix/accounts.cpp ../posix/staged_file.cpp ../protocol/frame.cpp)
cofferdam_warnings(cofferdam_guest_code)
target_include_directories(cofferdam_guest_code PUBLIC ..)
target_compile_options(cofferdam_guest_code
    PUBLIC -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -fstack-protector-strong)
set_target_properties(cofferdam_guest_code PROPERTIES POSITION_INDEPENDENT_CODE ON)
cofferdam_unity_group(cofferdam_guest_code guest filetree guest posix protocol)

set(python "${CMAKE_CURRENT_SOURCE_DIR}/python")
file(GLOB python_files python/*.py)
set_source_files_properties(python/interpreter.cpp python/python_template.cpp PROPERTIES
    COMPILE_DEFINITIONS COFFERDAM_PYTHON_FOLDER="${python}" SKIP_UNITY_BUILD_INCLUSION ON
    OBJECT_DEPENDS "${python_files}")

# Links a guest. `steps_source` defines `step_enabled`.
function(cofferdam_guest_program target steps_source)
    add_executable(${target} ${steps_source})
    cofferdam_warnings(${target})
    target_link_libraries(${target} PRIVATE cofferdam_guest_code)
    cofferdam_embedded_program(${target})
endfunction()

cofferdam_guest_program(cofferdam_guest reset_steps.cpp)
