#pragma once

// The host's side of protocol/files.hpp.

#include "link/execution.hpp"

#include <cofferdam/sandbox.hpp>

namespace cofferdam {

/// Makes `job` that operation: it sets its argv, its input and how much output it may have. That is also how a gate
/// sees it; a copy has the host's path as its last argument.
void describe_file_job(request::settings& job, detail::file_order order, const options& limits);
void describe_edit(request::settings& job, std::string path, const std::string& old_text, const std::string& new_text,
                   bool all, const options& limits);

struct file_outcome {
    error_code error;
    file_report report;
};

/// Throws as `execution::run` does, and `outcome` is as there, less its output. A failure of the operation itself is
/// returned.
awaitable<file_outcome> perform_file_job(channel& link, const request::settings& job, const options& limits,
                                         shared_event wake, execution::plan how, result& outcome);

} // namespace cofferdam
