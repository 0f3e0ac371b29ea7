#pragma once

#include "filetree/node.hpp"
#include "filetree/tree_walker.hpp"

#include <map>

namespace cofferdam::filetree {

/// Reads a tree as nodes. It follows no link, and leaves out sockets and what vanishes meanwhile.
///
/// An entry that its owner has closed is opened for a moment, and then gets its mode back.
class node_reader {
public:
    virtual ~node_reader() = default;

    /// Passes `root` and all that `wants` chooses below it to `sink`. Returns the failure, if there is one.
    std::optional<node_failure> read(const descriptor& root, node_sink& sink);

protected:
    /// Returns whether to copy the walker's entry. A folder that is not copied is not entered.
    virtual bool wants(const tree_walker& /*walker*/, const struct stat& /*status*/) { return true; }

private:
    bool read_entry(tree_walker& walker, node_sink& sink);

    std::map<std::pair<dev_t, ino_t>, std::string> first_names_; ///< Of the files that have several.
    std::map<std::string, mode_t> closed_folders_;               ///< Their modes, by their paths.
};

} // namespace cofferdam::filetree
