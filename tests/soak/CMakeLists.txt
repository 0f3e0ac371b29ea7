find_package(CLI11 2 REQUIRED)

add_executable(cofferdam_soak main.cpp trial.cpp)
cofferdam_host_target(cofferdam_soak)
target_include_directories(cofferdam_soak PRIVATE ../../src)
target_link_libraries(cofferdam_soak PRIVATE cofferdam::cofferdam CLI11::CLI11)

add_test(NAME soak COMMAND cofferdam_soak --runs 2000 --tenants 6 --at-once 6)
add_test(NAME soak:clean COMMAND cofferdam_soak --isolation clean --runs 1000 --tenants 100000 --at-once 4)
add_test(NAME soak:oci COMMAND cofferdam_soak --engine oci --isolation clean --runs 1000 --tenants 100000 --at-once 4)
set_tests_properties(soak soak:clean soak:oci PROPERTIES LABELS sanitized)
