# The tests on the in-memory engine. They are a program of their own, so that a ThreadSanitizer build needs no other.
set(suites adoption async deadline operations pipeline pool sandbox schedules tenants threads)
list(TRANSFORM suites APPEND .cpp OUTPUT_VARIABLE sources)
add_executable(cofferdam_memory_tests memory_engine.cpp memory_guest.cpp simulation.cpp ${sources})
cofferdam_test_target(cofferdam_memory_tests)
# With Clang 22 or later, doctest names a test's function by its line, so the tests of two files could get the same name.
if(NOT (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22))
    set_target_properties(cofferdam_memory_tests PROPERTIES UNITY_BUILD ${COFFERDAM_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 6)
endif()
target_compile_options(cofferdam_memory_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(cofferdam_memory_tests PRIVATE cofferdam_test_main)

foreach(suite IN LISTS suites)
    add_test(NAME memory/${suite} COMMAND cofferdam_memory_tests "--source-file=*tests/memory/${suite}.cpp")
    set_tests_properties(memory/${suite} PROPERTIES LABELS "memory;sanitized" FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()
