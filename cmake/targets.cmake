function(cofferdam_warnings target)
    target_compile_options(${target} PRIVATE
        -Wall -Wextra -Wpedantic -Wconversion -Wshadow $<$<BOOL:${COFFERDAM_WARNINGS_AS_ERRORS}>:-Werror>)
    # g++ 12 reports these falsely, in Asio's coroutine frames and in std::string.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        target_compile_options(${target} PRIVATE
            -Wno-mismatched-new-delete -Wno-restrict -Wno-array-bounds -Wno-stringop-overread)
    endif()
endfunction()

# For everything that runs on the host.
function(cofferdam_host_target target)
    cofferdam_warnings(${target})
    if(COFFERDAM_SANITIZE)
        target_compile_options(${target} PRIVATE -fsanitize=${COFFERDAM_SANITIZE} -fno-sanitize-recover=all)
        target_link_options(${target} PUBLIC -fsanitize=${COFFERDAM_SANITIZE})
    endif()
    if(COFFERDAM_BUILD_FUZZERS)
        target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    endif()
    # g++ warns of each of Asio's fences. tests/tsan.supp has the one that misleads the sanitizer.
    if(COFFERDAM_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        target_compile_options(${target} PRIVATE -Wno-tsan)
    endif()
endfunction()

# For the libraries that users link.
function(cofferdam_library target)
    cofferdam_host_target(${target})
    # The binary interface is not stable from release to release.
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION})
    # The same objects serve static and shared, and a static one can go into a user's plugin.
    set_target_properties(${target} PROPERTIES
        POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL "" CXX_VISIBILITY_PRESET default)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endfunction()

# For a program that the library embeds. It is static, so that it runs in any image and on any distribution.
function(cofferdam_embedded_program target)
    target_link_options(${target} PRIVATE -static-pie -s -fno-sanitize=all LINKER:--gc-sections)
    set_target_properties(${target} PROPERTIES
        POSITION_INDEPENDENT_CODE ON SKIP_BUILD_RPATH ON RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
    add_custom_command(TARGET ${target} POST_BUILD
        COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:${target}>" -P "${PROJECT_SOURCE_DIR}/cmake/remove_rpath.cmake"
        VERBATIM)
endfunction()

# Parsing Asio is most of the build.
function(cofferdam_precompile_asio target)
    target_precompile_headers(${target} PRIVATE
        <utility> <filesystem> <functional> <map> <sstream>
        <boost/asio/any_completion_handler.hpp> <boost/asio/as_tuple.hpp> <boost/asio/co_spawn.hpp>
        <boost/asio/deferred.hpp> <boost/asio/io_context.hpp> <boost/asio/steady_timer.hpp>
        <boost/asio/use_awaitable.hpp> ${ARGN})
endfunction()

# Compiles the target's sources in the given folders of src/ as one unit. Most of a file's time goes into instantiating
# Asio's templates, which a unit does only once. Names in anonymous namespaces must be unique within a unit.
function(cofferdam_unity_group target group)
    list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.cpp" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE files ${patterns})
    set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${COFFERDAM_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
    # g++ takes an included source file for a header, and warns of every type in an anonymous namespace.
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
        target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
    endif()
endfunction()
