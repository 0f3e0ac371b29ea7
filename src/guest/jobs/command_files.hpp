#pragma once

#include "protocol/messages.hpp"

namespace cofferdam::guest {

/// Writes the files that came with `command` into the working directory. Returns why that failed, or an empty string.
///
/// Unlike a file operation, this runs in the guest's own process. That is safe because it only creates plain names that
/// do not exist yet, and so follows no link and opens nothing that a command has made.
std::string write_command_files(const protocol::command& command);

} // namespace cofferdam::guest
