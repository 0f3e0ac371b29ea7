# No precompiled header: these build as a user's program would.
foreach(name IN ITEMS hello fan_out http_stream deadline_scheduler foreign_coroutine agent fix_and_retest rollouts
        api_bridge task_rollouts quota_scheduler)
    add_executable(example_${name} ${name}.cpp)
    cofferdam_host_target(example_${name})
    target_link_libraries(example_${name} PRIVATE cofferdam::cofferdam)
endforeach()
target_link_libraries(example_agent PRIVATE cofferdam::sqlite)
target_link_libraries(example_rollouts PRIVATE cofferdam::sqlite)

add_executable(example_judge judge/grading.cpp judge/server.cpp)
cofferdam_host_target(example_judge)
target_link_libraries(example_judge PRIVATE cofferdam::cofferdam)
