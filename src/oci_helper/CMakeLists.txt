add_executable(cofferdam_oci_helper
    change_copier.cpp container.cpp container_process.cpp layer_merger.cpp layer_writer.cpp main.cpp namespaces.cpp
    root_saver.cpp subprocess.cpp
    ../base/text.cpp ../layer_store/layout.cpp ../posix/files.cpp
    ../filetree/entry_access.cpp ../filetree/folder.cpp ../filetree/node.cpp ../filetree/node_reader.cpp
    ../filetree/node_stream.cpp ../filetree/node_writer.cpp ../filetree/tree_deleter.cpp ../filetree/tree_walker.cpp)
cofferdam_warnings(cofferdam_oci_helper)
target_include_directories(cofferdam_oci_helper PRIVATE ..)
target_link_libraries(cofferdam_oci_helper PRIVATE Boost::headers)
target_compile_options(cofferdam_oci_helper PRIVATE -O2 -fno-sanitize=all -fstack-protector-strong)
cofferdam_unity_group(cofferdam_oci_helper helper base filetree layer_store oci_helper posix)
cofferdam_embedded_program(cofferdam_oci_helper)
