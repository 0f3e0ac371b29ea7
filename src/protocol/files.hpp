#pragma once

// The file operations that the guest performs itself, in a child process. Each exits with 0, or with an errno and the
// cause on stderr.

#include <cstdint>
#include <string>
#include <tuple>

namespace cofferdam::protocol {

enum class file_verb : std::uint8_t {
    none,  ///< The job is a command.
    read,  ///< Writes a `file_entry`, then `length` bytes from `offset`. Fails with EFBIG if those are over `limit`.
    write, ///< Replaces the file with the `length` bytes on stdin.
    edit,  ///< Stdin has `length` bytes to find, then their replacement. Writes the count. The file may have `limit`
           ///< bytes.
    stat,  ///< Writes a `file_entry`.
    list,  ///< Writes a `file_entry` for each entry.
    remove,
    copy_in,  ///< Unpacks the tree stream on stdin; see filetree/stream_format.hpp.
    copy_out, ///< Writes a tree stream.
    /// Stdin has paths, each with a NUL after it. For each small file that it can read, until it has written `limit`
    /// bytes, it writes the path, the mode and the content.
    read_small,

    // These three keep a copied workspace in step. A scan has at most `limit` entries; see filetree/scan.hpp.
    scan,            ///< Writes a scan.
    receive_changes, ///< Applies the stream of changes on stdin, then writes a scan.
    send_changes,    ///< Stdin has paths, each with a NUL after it. Writes a stream of those changes.

    // These serve forks and snapshots, with streams of nodes; see filetree/node_stream.hpp.
    save_mounts,    ///< Writes each writable mount but the root, and none that is within `path`, if that is set.
    save_home,      ///< The same, for the mounts within the home folder. It writes nothing if they are empty.
    restore_mounts, ///< Replaces the content of each folder that the stream on stdin has.
    restore_home,   ///< Unpacks `saved_home_file`, except for what is within `path`.
};

/// Whether the host performs this operation by itself, and not for a caller.
inline bool is_internal(file_verb verb) {
    return verb >= file_verb::scan;
}

/// One file operation. Each verb says which of the fields it uses.
struct file_request {
    file_verb verb = file_verb::none;
    std::string path;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    std::uint64_t limit = 0;
    bool recursive = false;     ///< For `remove`.
    bool empties_first = false; ///< For `receive_changes`, which then begins with an empty folder.
    bool replace_all = false;   ///< For `edit`, which otherwise needs exactly one match.
    bool sets_mode = false;     ///< For `write`, which otherwise keeps an existing file's permissions.
    std::uint32_t mode = 0;

    auto fields() {
        return std::tie(verb, path, offset, length, limit, recursive, empties_first, replace_all, sets_mode, mode);
    }
};

/// What `lstat` says of one file.
struct file_entry {
    std::string name;
    std::uint32_t mode = 0; ///< Includes the file type.
    std::uint64_t size = 0;
    std::uint64_t modified_us = 0;
    std::string target; ///< For a symbolic link.

    auto fields() { return std::tie(name, mode, size, modified_us, target); }
};

} // namespace cofferdam::protocol
