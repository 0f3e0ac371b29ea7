#pragma once

// The operations of protocol/files.hpp, and the helpers that they share. Each operation returns its exit code.

#include "protocol/files.hpp"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>
#include <string_view>

#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam::guest::files {

using protocol::file_request;

// Defined in content.cpp.
int read_file(const file_request& req);
int read_small_files(const file_request& req);
int write_file(const file_request& req);
/// As `write_file`, with the content in memory.
int write_bytes(const file_request& req, std::string_view content);
int edit_file(const file_request& req);

// Defined in entries.cpp.
int stat_entry(const file_request& req);
int list_entries(const file_request& req);
int remove_entry(const file_request& req);

// Defined in trees.cpp.
int copy_in(const file_request& req);
int copy_out(const file_request& req);
int scan_workspace(const file_request& req);
int receive_changes(const file_request& req);
int send_changes(const file_request& req);

// Defined in saved_folders.cpp.
int save_mounts(const file_request& req);
int save_home(const file_request& req);
int restore_mounts(const file_request& req);
int restore_home(const file_request& req);

/// Writes the request's path and the cause to stderr, and returns `error`. The default cause is the text for `error`.
[[nodiscard]] int report_error(const file_request& req, int error = errno, const std::string& cause = {});

/// Encodes a `protocol::file_entry`.
std::string encode_entry(const std::string& name, const struct stat& status, std::string target = {});

/// Returns what follows the last slash.
inline std::string base_name(const std::string& path) {
    return path.substr(path.rfind('/') + 1);
}

inline constexpr std::size_t chunk_size = 256UL << 10U;

/// Reads up to `max_bytes` from `fd`, and passes each chunk to `consume`. Returns false if a read fails, or as soon as
/// `consume` returns false.
template <class Consume>
bool for_each_chunk(int fd, std::uint64_t max_bytes, Consume consume) {
    const auto buffer = std::make_unique_for_overwrite<char[]>(chunk_size);
    while (max_bytes > 0) {
        const auto size = ::read(fd, buffer.get(), std::min<std::uint64_t>(chunk_size, max_bytes));
        if (size <= 0) {
            return size == 0;
        }
        max_bytes -= static_cast<std::uint64_t>(size);
        if (!consume(std::string_view{buffer.get(), static_cast<std::size_t>(size)})) {
            return false;
        }
    }
    return true;
}

/// Appends up to `max_bytes` from `fd` to `text`. Returns false if a read fails.
inline bool read_into(std::string& text, int fd, std::uint64_t max_bytes = UINT64_MAX) {
    return for_each_chunk(fd, max_bytes, [&](std::string_view chunk) {
        text += chunk;
        return true;
    });
}

} // namespace cofferdam::guest::files
