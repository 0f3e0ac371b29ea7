#pragma once

// Reads tar files, which it does not trust, through libarchive. Everything here blocks, and throws on failure.

#include "filetree/node.hpp"

#include <atomic>
#include <map>
#include <memory>

namespace cofferdam::oci {

/// Some bytes of an open file.
struct file_part {
    std::shared_ptr<const descriptor> file;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;

    [[nodiscard]] std::string read() const;
};

/// Another thread sets this to have a reader throw.
using stop_flag = std::atomic<bool>;

/// Returns the regular files of a tar file by their paths, and the links that lead to one.
///
/// A file that is compressed, or is a pipe, is first copied to `spare_path`.
std::map<std::string, file_part> index_tar_file(const std::string& path, const std::string& spare_path,
                                                const stop_flag& stop);

/// Passes the entries of a layer, which may be compressed, to `sink`. Returns the SHA-256 of the uncompressed bytes in
/// hexadecimal. If `sink` fails, this throws `std::system_error`.
std::string read_layer(const file_part& layer, filetree::node_sink& sink, const stop_flag& stop);

} // namespace cofferdam::oci
