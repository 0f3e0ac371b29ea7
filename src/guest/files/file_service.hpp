#pragma once

#include "protocol/files.hpp"

#include <string>

namespace cofferdam::guest {

/// Performs one file operation on the standard streams, as the main function of a child process. A relative path starts
/// at `cwd`. Returns the exit code.
int run_file_operation(const protocol::file_request& req, const std::string& cwd);

} // namespace cofferdam::guest
