add_library(cofferdam_service STATIC
    archive.cpp archive_methods.cpp client_session.cpp code_format.cpp code_runner.cpp exchange.cpp grant.cpp key_file.cpp
    keyring.cpp languages.cpp mcp_route.cpp openapi.cpp remote_methods.cpp result_cache.cpp routes.cpp
    sandbox_registry.cpp spare_cores.cpp staging.cpp state.cpp tenant.cpp tenant_scheduler.cpp
    transport/http_connection.cpp transport/listener.cpp transport/peers.cpp transport/port_relay.cpp
    transport/rpc_connection.cpp transport/socket_stream.cpp transport/upgrades.cpp transport/websocket.cpp)
cofferdam_host_target(cofferdam_service)
target_link_libraries(cofferdam_service PUBLIC cofferdam_cli_formats PRIVATE LibArchive::LibArchive OpenSSL::SSL)
set_target_properties(cofferdam_service PROPERTIES POSITION_INDEPENDENT_CODE ON)

target_compile_definitions(cofferdam_service PRIVATE COFFERDAM_SERVICE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
# These two are rebuilt when what they embed changes.
foreach(name IN ITEMS languages openapi)
    set_source_files_properties(${name}.cpp PROPERTIES
        SKIP_UNITY_BUILD_INCLUSION ON OBJECT_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/${name}.json")
endforeach()
cofferdam_unity_group(cofferdam_service service service)
cofferdam_unity_group(cofferdam_service transport service/transport)
