#pragma once

// The host's side of the file operations in protocol/files.hpp.

#include "connection/tree_transfer.hpp"

#include <cofferdam/sandbox.hpp>

namespace cofferdam {

/// How a file operation went. `report.error` has the cause of `error`.
struct file_outcome {
    error_code error;
    file_report report;
};

/// The operation's name in error messages, for the policy gate and in the audit log, such as "read_file".
std::string name_of(protocol::file_verb verb);

/// Runs a job whose command is a file request, and decodes the guest's answer. A failure of the operation itself is
/// returned. It throws as `execution::run` does, and fills in `outcome` likewise, but without the output.
awaitable<file_outcome> run_file_job(channel& link, job_spec job, job_context context, result& outcome);

/// The same for a job that moves a tree.
awaitable<file_outcome> run_tree_job(channel& link, job_spec job, tree_transfer& transfer, job_context context,
                                     result& outcome);

/// Adds a warning about files that a copy has skipped, if there are any.
void warn_of_skipped(result& outcome, const std::vector<std::string>& paths);

} // namespace cofferdam
