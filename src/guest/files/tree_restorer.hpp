#pragma once

// The ways to write one saved mount into a new container. Each `make_` function returns null, with errno set, on
// failure.

#include "filetree/node_stream.hpp"

#include <memory>

namespace cofferdam::guest::files {

class tree_restorer : public filetree::node_sink {
public:
    /// Call it after the last node. Returns the failure, if there is one.
    virtual std::optional<filetree::node_failure> complete() = 0;
};

/// Replaces the content of the folder `root`.
std::unique_ptr<tree_restorer> make_mount_restorer(const std::string& root);

/// Adds to the folder `root`, and writes nothing within the paths `foreign`, which must outlive the result.
std::unique_ptr<tree_restorer> make_home_restorer(const std::string& root, const std::vector<std::string>& foreign);

/// Whether this is one of the files for looking names up, which engines mount by themselves.
inline bool is_name_file(std::string_view path) {
    return path == "/etc/hosts" || path == "/etc/resolv.conf";
}
/// Writes such a file as a tree of one node, if commands can have changed it. Leaves out the container's own name.
bool save_name_file(const std::string& path, filetree::node_encoder& encoder);
/// Overwrites such a file, but keeps the container's own name.
std::unique_ptr<tree_restorer> make_name_file_restorer(const std::string& path);

} // namespace cofferdam::guest::files
