# The program once more, linked statically, so that the Python package runs on any distribution. It shares its objects
# with the ordinary program. The libraries are named as files, because their targets would bring shared ones along.
if(BUILD_SHARED_LIBS)
    message(FATAL_ERROR "COFFERDAM_BUILD_STATIC_PROGRAM needs BUILD_SHARED_LIBS=OFF")
endif()

# Distributions have no static spdlog, so the two files that use it are compiled again with its header-only form.
add_executable(cofferdam_static_program
    $<TARGET_OBJECTS:cofferdam_commands> static_runtime.cpp stderr_logger.cpp ../base/log.cpp)
cofferdam_host_target(cofferdam_static_program)
target_include_directories(cofferdam_static_program PRIVATE .. "${PROJECT_SOURCE_DIR}/include")
foreach(dependency IN ITEMS spdlog::spdlog_header_only OpenSSL::SSL Boost::headers)
    target_include_directories(cofferdam_static_program SYSTEM PRIVATE
        $<TARGET_PROPERTY:${dependency},INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
get_target_property(spdlog_links spdlog::spdlog_header_only INTERFACE_LINK_LIBRARIES)
if(fmt::fmt IN_LIST spdlog_links)
    target_compile_definitions(cofferdam_static_program PRIVATE SPDLOG_FMT_EXTERNAL)
    target_link_libraries(cofferdam_static_program PRIVATE fmt::fmt-header-only)
endif()

foreach(target IN ITEMS cofferdam_service cofferdam_cli_formats cofferdam_sqlite cofferdam)
    target_link_libraries(cofferdam_static_program PRIVATE $<TARGET_FILE:${target}>)
endforeach()
set(archives boost_json sqlite3 ssl crypto archive bz2 lzma z zstd)
if(TARGET Boost::process)
    list(PREPEND archives boost_process boost_filesystem)
endif()
foreach(name IN LISTS archives)
    find_library(COFFERDAM_STATIC_${name} lib${name}.a REQUIRED)
    target_link_libraries(cofferdam_static_program PRIVATE "${COFFERDAM_STATIC_${name}}")
endforeach()
# Some builds of OpenSSL get their entropy from a library.
foreach(name IN ITEMS jitterentropy)
    find_library(COFFERDAM_STATIC_${name} lib${name}.a)
    if(COFFERDAM_STATIC_${name})
        target_link_libraries(cofferdam_static_program PRIVATE "${COFFERDAM_STATIC_${name}}")
    endif()
endforeach()

target_link_options(cofferdam_static_program PRIVATE -static-pie -s LINKER:--gc-sections)
set_target_properties(cofferdam_static_program PROPERTIES
    OUTPUT_NAME cofferdam RUNTIME_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/static"
    POSITION_INDEPENDENT_CODE ON SKIP_BUILD_RPATH ON)
if(SKBUILD)
    install(TARGETS cofferdam_static_program DESTINATION "${SKBUILD_SCRIPTS_DIR}")
endif()
