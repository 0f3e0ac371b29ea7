add_custom_command(OUTPUT generated/guest_build.hpp
    COMMAND "${CMAKE_COMMAND}" "-DGUEST=$<TARGET_FILE:cofferdam_guest>" -DHEADER=generated/guest_build.hpp
            -P "${PROJECT_SOURCE_DIR}/cmake/describe_guest.cmake"
    DEPENDS cofferdam_guest "${PROJECT_SOURCE_DIR}/cmake/describe_guest.cmake" VERBATIM)
add_custom_target(cofferdam_generated DEPENDS generated/guest_build.hpp)

cofferdam_sources(sources 
    base connection engine filetree network policy pool posix protocol runner scheduler tool workspace)
add_library(cofferdam ${sources})
add_library(cofferdam::cofferdam ALIAS cofferdam)
add_dependencies(cofferdam cofferdam_generated)
cofferdam_library(cofferdam)
if(NOT COFFERDAM_UNITY_BUILD)
    cofferdam_precompile_asio(cofferdam)
endif()
target_compile_features(cofferdam PUBLIC cxx_std_20)
target_include_directories(cofferdam
    PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(cofferdam PUBLIC Boost::headers Boost::json Threads::Threads
    PRIVATE LibJWT::jwt OpenSSL::SSL spdlog::spdlog)
if(TARGET Boost::process)
    target_link_libraries(cofferdam PRIVATE Boost::process)
else()
    target_compile_definitions(cofferdam PRIVATE BOOST_PROCESS_USE_STD_FS)
endif()

set(docker "${PROJECT_SOURCE_DIR}/docker")
target_compile_definitions(cofferdam PRIVATE COFFERDAM_DOCKER_FOLDER="${docker}")
set_source_files_properties(engine/embedded_files.cpp PROPERTIES
    OBJECT_DEPENDS "${docker}/guest/Dockerfile;${docker}/sandbox/Dockerfile;${docker}/sandbox/build.sh")

# These two are rebuilt when what they embed changes, and need no Asio.
set_source_files_properties(engine/embedded_files.cpp engine/guest_files.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
cofferdam_unity_group(cofferdam runner connection pool runner scheduler)
cofferdam_unity_group(cofferdam engine engine network)
cofferdam_unity_group(cofferdam base base filetree policy posix protocol tool workspace)
