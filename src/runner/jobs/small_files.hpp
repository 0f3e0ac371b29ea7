#pragma once

// Sends a request's small files in few messages, which saves a process and a round trip for each.

#include "engine/spec.hpp"
#include "protocol/messages.hpp"

namespace cofferdam::detail {

/// Returns how many bytes of files one message may have. The guest holds them in its own memory for a moment.
std::uint64_t room_for_small_files(const request::settings& settings);
/// Returns how much of that room a file takes.
std::uint64_t room_taken_by(const std::string& path, const std::string& bytes);

/// Returns whether the request's files go in the command's own message. That takes an empty workspace under clean
/// isolation, and files that no limit or path can refuse there.
bool files_go_with_command(const request::settings& settings, const container_spec& container);

/// Adds the file `path` of `files` to the message.
void attach_file(protocol::command& command, const request::transfers& files, const std::string& path);

} // namespace cofferdam::detail
