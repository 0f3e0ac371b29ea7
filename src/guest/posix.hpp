#pragma once

#include "posix/descriptor.hpp"

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cofferdam::guest {

using clock = std::chrono::steady_clock;

/// The CPU time that the guest itself has used.
std::uint64_t guest_cpu_us();
std::uint64_t online_cpus();

void set_non_blocking(int fd);
void set_terminal_size(const descriptor& terminal, std::uint16_t rows, std::uint16_t columns);
descriptor open_for_reading(const std::string& path);
descriptor connect_to_socket(const std::string& path);
/// Returns 0 if `fd` is not open.
std::uint64_t inode_of(int fd);

/// Reads the whole file from its start, so that a descriptor on /proc or /sys can be read again and again.
std::string read_all(const descriptor& file);
/// Reads the first 4 KiB in one system call, which is all of one of the kernel's small files.
std::string read_short(const descriptor& file);

/// Reads from a non-blocking pipe once, drops the bytes, and closes the pipe at its end.
void discard_from(descriptor& pipe);

/// Returns the number after the word `key`, in text such as "oom_kill 3".
std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key);
std::optional<std::uint64_t> leading_number(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// Returns `context`, a colon, and the text for the errno `error`.
std::string describe_error(std::string_view context, int error);

} // namespace cofferdam::guest
