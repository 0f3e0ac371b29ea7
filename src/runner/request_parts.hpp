#pragma once

// Splits a request into what the lower layers take:
//
// - what the container is: a `container_spec`, from `make_spec` in engine/spec.hpp;
// - what the job is: a `job_spec`, from the functions here;
// - who asks: the tenant and the labels, which only the policy gate, the audit log, the scheduler and tokens read.

#include "connection/job_spec.hpp"
#include "engine/spec.hpp"

#include <cofferdam/options.hpp>
#include <cofferdam/sandbox.hpp>

namespace cofferdam::detail {

/// Returns the variables as NAME=value.
std::vector<std::string> to_variables(const std::map<std::string, std::string>& env);

/// Returns the request's command as a job. It refers to the script and the input.
job_spec make_command_spec(const request::command& command, const request::settings& settings);

/// Returns the guest's message for a file operation. `input` is what `take_input` has returned for it.
protocol::file_request make_file_request(const file_operation& file_op, std::string_view input, const options& config);
/// Moves the operation's content out of it, as the bytes for the job's stdin.
std::string take_input(file_operation& file_op);

/// Returns a file operation as a job, under the request's directory, timeout and file size limit.
job_spec make_file_spec(protocol::file_request file, std::string_view input, const request::settings& settings,
                        const options& config);

/// Changes `req` into the form in which the policy gate, approvals and the audit log see a file operation: its
/// name and operands as `argv`. Nothing executes that `argv`. Approval tokens carry its hash, so it must not change.
void describe_for_policy(request& req, const protocol::file_request& file, const std::filesystem::path& host_path,
                         const options& config);

} // namespace cofferdam::detail
