# The guest is static, so that it runs in any image.
add_executable(cofferdam_guest
    frame_writer.cpp main.cpp posix.cpp session.cpp stream_cipher.cpp tunnel.cpp users.cpp environment/cgroup.cpp
    environment/container_environment.cpp environment/hardening.cpp environment/host_environment.cpp
    environment/mounts.cpp environment/process_settings.cpp environment/scratch.cpp environment/sysv_ipc.cpp
    files/content.cpp files/entries.cpp files/file_service.cpp files/trees.cpp jobs/exclusive_job.cpp
    jobs/exclusive_mode.cpp jobs/job.cpp jobs/launcher.cpp jobs/output_pump.cpp jobs/variables.cpp
    pod/confinement.cpp pod/pod_init.cpp
    sandbox/process_tracker.cpp sandbox/sandbox_mode.cpp sandbox/shell.cpp sandbox/shell_job.cpp sandbox/tagged_job.cpp
    seccomp/filter_builder.cpp seccomp/seccomp_filter.cpp
    ../filetree/entry_access.cpp ../filetree/folder.cpp ../filetree/scan.cpp ../filetree/tree_deleter.cpp
    ../filetree/tree_packer.cpp ../filetree/tree_stream.cpp ../filetree/tree_unpacker.cpp ../filetree/tree_walker.cpp
    ../posix/accounts.cpp ../posix/staged_file.cpp ../protocol/frame.cpp)
cofferdam_warnings(cofferdam_guest)
target_include_directories(cofferdam_guest PRIVATE ..)
target_compile_options(cofferdam_guest PRIVATE -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -fstack-protector-strong)
target_link_options(cofferdam_guest PRIVATE -static-pie -s -fno-sanitize=all LINKER:--gc-sections)
set_target_properties(cofferdam_guest PROPERTIES
    POSITION_INDEPENDENT_CODE ON SKIP_BUILD_RPATH ON RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_command(TARGET cofferdam_guest POST_BUILD
    COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:cofferdam_guest>" -P "${PROJECT_SOURCE_DIR}/cmake/remove_rpath.cmake"
    VERBATIM)
cofferdam_unity_group(cofferdam_guest guest filetree guest posix protocol)
