#pragma once

// An exact copy of a tree is a sequence of nodes. Unlike a tree stream, it keeps owners, hard links, holes, FIFOs,
// extended attributes and whole times. Forks, snapshots and the layers of images are copied this way.

#include "posix/descriptor.hpp"

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include <sys/stat.h>

namespace cofferdam::filetree {

/// One entry of a tree, without a file's content. A character device stands for a whiteout of an overlay.
struct node {
    std::string path;       ///< Relative to the root, whose own path is empty.
    std::uint32_t mode = 0; ///< Includes the file type.
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    std::uint64_t size = 0;
    std::uint64_t modified_seconds = 0;
    std::uint32_t modified_nanoseconds = 0;
    bool is_hard_link = false;
    std::string target = {};                  ///< Of a symbolic link, or the path of an earlier node for a hard link.
    std::vector<std::string> attributes = {}; ///< Each extended attribute's name, and then its value.

    auto fields() {
        return std::tie(path, mode, uid, gid, size, modified_seconds, modified_nanoseconds, is_hard_link, target,
                        attributes);
    }
    [[nodiscard]] bool has_content() const { return S_ISREG(mode) && !is_hard_link; }
};

/// Takes the nodes of a tree, each folder before its entries. Functions return false, with errno set, on failure.
class node_sink {
public:
    virtual ~node_sink() = default;

    virtual bool add(node entry) = 0;
    /// Writes a part of the last node's content. What is never written is a hole.
    virtual bool write(std::uint64_t offset, std::string_view bytes) = 0;
    /// Writes the last node's content from `file`, up to `size` or the file's end.
    virtual bool copy_from(const descriptor& file, std::uint64_t size);
};

/// Describes why a copy has failed.
struct node_failure {
    std::string path;
    int error = errno;
};

} // namespace cofferdam::filetree
