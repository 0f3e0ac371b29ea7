#pragma once

// The host's side of protocol/files.hpp.

#include "connection/execution.hpp"
#include "filetree/tree_stream.hpp"

#include <cofferdam/sandbox.hpp>

namespace cofferdam {

/// Makes `job` that operation: it sets its argv, its input and how much output it may have. That is also how a gate
/// sees it; a copy has the host's path as its last argument.
void describe_file_job(request::settings& job, detail::file_order order, const options& limits);
void describe_edit(request::settings& job, std::string path, const std::string& old_text, const std::string& new_text,
                   bool all, const options& limits);

void warn_of_skipped(result& outcome, const std::vector<std::string>& paths);

struct file_outcome {
    error_code error;
    file_report report;
};

/// The host's end of a job that moves a tree: one of the two, and what its blocking steps are done within.
struct tree_end {
    filetree::tree_packer* from;
    filetree::tree_unpacker* into;
    std::function<void(const std::function<void()>&)> within = [](const auto& step) { step(); };
};

/// A copy needs no `end`. Throws as `execution::run` does, and `outcome` is as there, less its output. A failure of the
/// operation itself is returned.
awaitable<file_outcome> perform_file_job(channel& link, const request::settings& job, const options& limits,
                                         shared_event wake, execution::plan how, result& outcome,
                                         const tree_end* end = nullptr);

} // namespace cofferdam
