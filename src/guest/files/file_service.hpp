#pragma once

#include "protocol/messages.hpp"

namespace cofferdam::guest {

class read_only_guard;

/// Performs the command's file operation on the standard streams, as the main function of a child process. A relative
/// path starts at its `cwd`. `read_only` may be null. Returns the exit code.
int run_file_operation(const protocol::command& command, const read_only_guard* read_only);

} // namespace cofferdam::guest
