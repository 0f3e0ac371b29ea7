find_package(doctest REQUIRED)

add_library(cofferdam_fuzz_targets OBJECT
    fuzz/docker_stream.cpp fuzz/guest_stream.cpp fuzz/json_lines.cpp fuzz/proxy.cpp fuzz/service.cpp
    fuzz/shell_rules.cpp fuzz/text.cpp)
cofferdam_host_target(cofferdam_fuzz_targets)
target_include_directories(cofferdam_fuzz_targets PUBLIC .)
target_link_libraries(cofferdam_fuzz_targets PUBLIC cofferdam_service)
if(COFFERDAM_BUILD_FUZZERS)
    add_executable(cofferdam_fuzz fuzz/main.cpp)
    target_link_options(cofferdam_fuzz PRIVATE -fsanitize=fuzzer)
else()
    # So that it is linted.
    add_library(cofferdam_fuzz OBJECT EXCLUDE_FROM_ALL fuzz/main.cpp)
    target_compile_options(cofferdam_fuzz_targets PRIVATE -O0)
endif()
cofferdam_host_target(cofferdam_fuzz)
target_link_libraries(cofferdam_fuzz PRIVATE cofferdam_fuzz_targets)

function(cofferdam_test_target target)
    cofferdam_host_target(${target})
    # The tests wait for containers, not for their own code.
    target_compile_options(${target} PRIVATE -O0)
    # For doctest's __COUNTER__.
    if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
        target_compile_options(${target} PRIVATE -Wno-c2y-extensions)
    endif()
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/tests")
    target_compile_definitions(${target} PRIVATE
        PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
endfunction()

add_library(cofferdam_test_main OBJECT testing/main.cpp testing/shell.cpp)
cofferdam_test_target(cofferdam_test_main)
target_link_libraries(cofferdam_test_main PUBLIC cofferdam::cofferdam doctest::doctest)

cofferdam_guest_program(cofferdam_test_guest clean/guest_steps.cpp)

add_executable(cofferdam_tests
    clean/run_pairs.cpp
    testing/faults.cpp testing/sandbox_rig.cpp testing/rig.cpp testing/server.cpp testing/trees.cpp
    ../src/filetree/node_reader.cpp ../src/filetree/node_writer.cpp
    ../src/guest/environment/cgroup.cpp ../src/guest/environment/mounts.cpp ../src/guest/posix.cpp
    ../src/guest/files/line_ends.cpp ../src/guest/stream_cipher.cpp)
cofferdam_test_target(cofferdam_tests)
cofferdam_precompile_asio(cofferdam_tests <doctest/doctest.h>)
target_link_libraries(cofferdam_tests PRIVATE cofferdam_test_main cofferdam_fuzz_targets cofferdam::sqlite spdlog::spdlog)

add_dependencies(cofferdam_tests cofferdam_test_guest)
set_source_files_properties(clean/steps.cpp PROPERTIES
    COMPILE_DEFINITIONS GUEST_WITH_SKIPPABLE_STEPS="${CMAKE_CURRENT_BINARY_DIR}/cofferdam_test_guest")

# One ctest entry for each file and engine. The default is Docker's API, which is faster than its client. Only SANITIZED
# ones are built and run under the sanitizers. ALONE ones change what other tests see on the engine.
function(cofferdam_tests)
    cmake_parse_arguments(PARSE_ARGV 0 arg "SANITIZED;ALONE" "" "ON;FILES")
    if(COFFERDAM_SANITIZE AND NOT arg_SANITIZED)
        return()
    endif()
    if(NOT arg_ON)
        set(arg_ON docker-api)
    endif()
    foreach(file IN LISTS arg_FILES)
        target_sources(cofferdam_tests PRIVATE ${file}.cpp)
        foreach(engine IN LISTS arg_ON)
            set(name ${file})
            if(NOT engine STREQUAL arg_ON)
                string(APPEND name ":${engine}")
            endif()
            add_test(NAME ${name} COMMAND cofferdam_tests "--source-file=*tests/${file}.cpp")
            set_tests_properties(${name} PROPERTIES
                ENVIRONMENT COFFERDAM_TEST_ENGINE=${engine} RUN_SERIAL ${arg_ALONE}
                FAIL_REGULAR_EXPRESSION "test cases: +0 ")
            if(arg_SANITIZED)
                set_tests_properties(${name} PROPERTIES LABELS sanitized)
            endif()
        endforeach()
    endforeach()
endfunction()

set(docker docker-api docker-cli)
cofferdam_tests(SANITIZED FILES
    base/stats
    cli/doctor_checks cli/formats cli/header_file cli/transfers
    connection/buffers connection/change_plan connection/outcome connection/workspace_copier
    engine/oci_platform engine/platform engine/pod engine/spec engine/start_caches engine/translation
    faults/disk
    filetree/nodes filetree/tree_deleter filetree/tree_stream filetree/tree_walker
    fuzz/properties guest/cgroup guest/files mcp/server
    network/resolver network/rules network/tokens
    policy/approvals policy/audit policy/command_rules policy/gate policy/released_ids policy/rules
    pool/demand posix/accounts posix/file_system_user protocol/frames request/fields runner/validation
    scheduler/admission service/scheduler sqlite/store
    tool/bash_execute tool/excerpt tool/python_execute tool/standard
    workspace/tenant_folder workspace/workspace_lock)
cofferdam_tests(ON docker-api oci SANITIZED FILES
    network/api network/proxy sandbox/files sandbox/forks sandbox/processes sandbox/shells sandbox/stored workspace/runs)
cofferdam_tests(ON docker-cli SANITIZED FILES engine/faults engine/unsandboxed faults/client faults/guest faults/steps)
cofferdam_tests(ON ${docker} oci SANITIZED FILES
    clean/features pool/pool runner/asio runner/lifetime runner/streaming sandbox/commands sandbox/lifetime sandbox/ports
    scheduler/load)
cofferdam_tests(FILES
    cli/limits cli/mcp cli/network cli/output cli/policy cli/waits cli/workspace engine/errors
    layers python/same_result request/interfaces)
cofferdam_tests(ON docker-api oci FILES clean/leaks python/warm)
cofferdam_tests(ON docker-cli FILES clean/steps cli/doctor connection/lifetime engine/default_image engine/platform_runs)
cofferdam_tests(ON ${docker} FILES engine/network engine/probe engine/pull engine/remote engine/snapshots faults/engine)
cofferdam_tests(ON ${docker} oci FILES
    cli/batch cli/batch_sandboxes cli/batch_settings cli/run connection/stopping
    engine/as_built engine/channel engine/hardening engine/images engine/mounts engine/users engine/workspace
    faults/descriptors guest/commands guest/everyday guest/reset guest/root runner/judging)
cofferdam_tests(ON ${docker} ALONE FILES engine/leftovers)
# Other tests would delay the guest, whose bound on CPU time this checks.
cofferdam_tests(ON docker-api oci ALONE FILES guest/limits)
if(TEST python/same_result)
    # It starts a thousand interpreters.
    set_tests_properties(python/same_result PROPERTIES TIMEOUT 900)
endif()

# No ctest entries: these need a cluster, and scripts/test-kubernetes runs them.
target_sources(cofferdam_tests PRIVATE cluster/client.cpp cluster/faults.cpp cluster/pods.cpp)

# The Python package and `serve`, with the program that the wheel has, if that is built.
set(served_program cofferdam_program)
if(TARGET cofferdam_static_program)
    set(served_program cofferdam_static_program)
endif()
# A name is FILE or FILE:ENGINE.
function(cofferdam_python_tests labels)
    foreach(name IN LISTS ARGN)
        string(REGEX MATCH "(.*)/([^:]*):?(.*)" parts ${name})
        add_test(NAME ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" COMMAND
            "${PROJECT_SOURCE_DIR}/build/python/bin/python" -m pytest --quiet tests/${CMAKE_MATCH_1}/test_${CMAKE_MATCH_2}.py)
        set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 600
            ENVIRONMENT "COFFERDAM_PROGRAM=$<TARGET_FILE:${served_program}>;COFFERDAM_TEST_ENGINE=${CMAKE_MATCH_3}")
    endforeach()
endfunction()
cofferdam_python_tests(sanitized serve/protocol serve/transfers python_package/runner python_package/sandbox
    oci/archives sandbox/interpreters sandbox/usage service/access service/keys
    python_package/copies:service python_package/runner:service python_package/sandbox:service)
if(NOT COFFERDAM_SANITIZE)
    cofferdam_python_tests(""
        cli/memory_cap mcp/tools python_package/data python_package/lifetime python_package/async providers/inspect providers/deepagents
        providers/mini_swe_agent)
    cofferdam_python_tests(""
        clean/kept_copy clean/verdicts guest/as_on_the_host guest/disk_limit manual/pages policy/reach python/preloads
        python/held_back python/programs request/templates sandbox/survival workspace/kept_work)
    cofferdam_python_tests(""
        clean/verdicts:oci guest/disk_limit:oci python/held_back:oci python/preloads:oci workspace/kept_work:oci
        oci/accounts oci/leftovers oci/parity oci/registry oci/store sandbox/fork_chains sandbox/saved_files)
    cofferdam_python_tests(""
        sandbox/endurance sandbox/figures sandbox/forwards sandbox/interpreters:oci sandbox/tenants sandbox/usage:oci)
    cofferdam_python_tests(""
        service/clients service/http service/run_code python_package/connect python_package/odd_services
        python_package/copies python_package/data:service python_package/async:service python_package/lifetime:service
        sandbox/forwards:service sandbox/interpreters:service)
endif()

add_subdirectory(memory)
add_subdirectory(soak)

if(COFFERDAM_SANITIZE)
    return()
endif()

cofferdam_tests(FILES examples judge)

add_executable(cofferdam_describe request/describe.cpp)
cofferdam_test_target(cofferdam_describe)
target_link_libraries(cofferdam_describe PRIVATE cofferdam::cofferdam)
add_test(NAME request/generated COMMAND "${PROJECT_SOURCE_DIR}/scripts/generate" --check $<TARGET_FILE:cofferdam_describe>)

# The longest start first, so that no CPU is idle at the end.
set_tests_properties(
    clean/steps engine/default_image engine/snapshots:docker-api engine/snapshots:docker-cli faults/engine:docker-api
    faults/engine:docker-cli guest/disk_limit providers/inspect python/same_result sandbox/fork_chains sandbox/survival
    PROPERTIES COST 100)

# scripts/test-platforms runs these cases on other engines.
add_test(NAME platforms/cases WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/platforms"
    COMMAND python3 run_cases.py cases.jsonl $<TARGET_FILE:cofferdam_program> batch --probe-timeout 30s)

# The benchmark's figures are not tested, only that it still runs.
add_test(NAME benchmark COMMAND bash -o pipefail -c "\"$0\" --rounds 1 --only flood,fairness | grep fair_share"
    $<TARGET_FILE:cofferdam_benchmark>)

# Each block of C++ in the manual compiles by itself.
add_library(cofferdam_manual OBJECT)
file(GLOB_RECURSE pages ../docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
foreach(page IN LISTS pages)
    file(READ "${page}" rest)
    string(REGEX REPLACE ".*/([^/]+)/([^/]+)\\.md" "\\1_\\2" name "${page}")
    while(rest MATCHES "```cpp\n(.*)")
        set(rest "${CMAKE_MATCH_1}")
        string(FIND "${rest}" "```" end)
        string(SUBSTRING "${rest}" 0 ${end} code)
        string(APPEND name "_")
        file(CONFIGURE OUTPUT manual/${name}.cpp CONTENT "@code@" @ONLY)
        target_sources(cofferdam_manual PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/manual/${name}.cpp")
    endwhile()
endforeach()
cofferdam_warnings(cofferdam_manual)
target_compile_options(cofferdam_manual PRIVATE -O0)
target_link_libraries(cofferdam_manual PRIVATE cofferdam::cofferdam)

# So that it is linted. scripts/test-packaging builds it.
add_library(cofferdam_consumer OBJECT EXCLUDE_FROM_ALL package/consumer.cpp)
target_link_libraries(cofferdam_consumer PRIVATE cofferdam::cofferdam)

# Each public header compiles alone.
file(GLOB headers RELATIVE "${PROJECT_SOURCE_DIR}/include/cofferdam" ../include/cofferdam/*.hpp)
add_library(cofferdam_headers OBJECT)
foreach(header IN LISTS headers)
    file(CONFIGURE OUTPUT headers/${header}.cpp CONTENT "#include <cofferdam/${header}>\n")
    target_sources(cofferdam_headers PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/headers/${header}.cpp")
endforeach()
cofferdam_warnings(cofferdam_headers)
target_link_libraries(cofferdam_headers PRIVATE cofferdam::cofferdam)
