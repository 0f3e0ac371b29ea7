# The guest is static, so that it runs in any image.
cofferdam_sources(sources filetree guest protocol)
add_executable(cofferdam_guest ${sources} ../posix/staged_file.cpp)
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
