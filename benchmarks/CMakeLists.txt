find_package(CLI11 2 REQUIRED)

add_executable(cofferdam_benchmark
    baselines.cpp containers.cpp harness.cpp header.cpp kubernetes.cpp load.cpp main.cpp network.cpp plot.cpp python.cpp
    ports.cpp report.cpp sandbox.cpp speed.cpp workspace.cpp client.cpp judge.cpp ../examples/judge/grading.cpp)
cofferdam_host_target(cofferdam_benchmark)
cofferdam_precompile_asio(cofferdam_benchmark)
# The baselines take their flags from the library, so that the hardening is the same.
target_include_directories(cofferdam_benchmark PRIVATE ../src)
target_link_libraries(cofferdam_benchmark PRIVATE cofferdam::sqlite CLI11::CLI11)
set_source_files_properties(header.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
    "COMPILE_COMMAND=\"'${CMAKE_CXX_COMPILER}' '-I${PROJECT_SOURCE_DIR}/include' '-I${Boost_INCLUDE_DIRS}'\"")
set_source_files_properties(containers.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_DEFINITIONS WHEEL_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/static/cofferdam")
# scripts/benchmark makes this virtual environment.
set_source_files_properties(ports.cpp python.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
    "HOST_PYTHON=\"${PROJECT_SOURCE_DIR}/build/packages/host/bin/python3\";PORT_SERVER=\"${CMAKE_CURRENT_SOURCE_DIR}/port_server.py\"")
set(client "'${PROJECT_SOURCE_DIR}/build/python/bin/python' '${CMAKE_CURRENT_SOURCE_DIR}'/")
set_source_files_properties(client.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_DEFINITIONS
    "CLIENT_COMMAND=\"COFFERDAM_PROGRAM='${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/static/cofferdam' ${client}\"")
