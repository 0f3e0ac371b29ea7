# The guest is static, so that it runs in any image.
add_executable(cofferdam_guest
    cgroup.cpp cipher.cpp confinement.cpp container_domain.cpp file_service.cpp furnish.cpp host_domain.cpp job.cpp
    launcher.cpp main.cpp mounts.cpp output_pump.cpp posix.cpp roster.cpp sandbox.cpp scratch.cpp seccomp.cpp session.cpp shell.cpp
    shell_job.cpp shield.cpp sole_job.cpp sysv_ipc.cpp tagged_job.cpp tunnel.cpp
    ../protocol/frame.cpp ../protocol/marks.cpp ../protocol/tree.cpp ../support/folder.cpp ../support/staged_file.cpp)
cofferdam_warnings(cofferdam_guest)
target_include_directories(cofferdam_guest PRIVATE ..)
target_compile_options(cofferdam_guest PRIVATE -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -fstack-protector-strong)
target_link_options(cofferdam_guest PRIVATE -static-pie -s -fno-sanitize=all LINKER:--gc-sections)
set_target_properties(cofferdam_guest PROPERTIES
    POSITION_INDEPENDENT_CODE ON SKIP_BUILD_RPATH ON RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
add_custom_command(TARGET cofferdam_guest POST_BUILD
    COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:cofferdam_guest>" -P "${PROJECT_SOURCE_DIR}/cmake/remove_rpath.cmake"
    VERBATIM)
