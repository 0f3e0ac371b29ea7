#pragma once

// What the tools need of a runner beyond its public interface.

#include <cofferdam/runner.hpp>

namespace cofferdam::detail {

/// The outcome of a file operation, with the whole result of its run, which has the approval id and the sync.
struct file_result {
    result run;
    file_report report;
};

const options& options_of(const runner& handle);
/// Returns whether the runner's engine has real containers.
bool isolates(const runner& handle);

/// Performs a file operation in `parent_sandbox`, or in a container of its own if that is null. `req` gives the tenant,
/// the labels, the limits and the shell whose queue to wait in. Its command is ignored.
void run_file_operation(runner& owner, sandbox* parent_sandbox, request req, file_operation file_op,
                        handler<file_result> done);

} // namespace cofferdam::detail
