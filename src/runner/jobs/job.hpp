#pragma once

#include "runner/targets/exec_target.hpp"

namespace cofferdam::detail {

/// What a run does in its container: a command, or a file operation.
class job {
public:
    virtual ~job() = default;

    /// Does the work on an acquired target, and records the outcome in `current`. Throws `failure`.
    virtual awaitable<void> execute(run& current, exec_target& target) = 0;
};

/// Runs the request's script or argv, with its output going to the run's sink.
class command_job final : public job {
public:
    awaitable<void> execute(run& current, exec_target& target) override;
};

/// Performs one file operation. Its stdin is the request's input.
class file_job final : public job {
public:
    file_job(protocol::file_request file, std::filesystem::path host_path)
        : file_(std::move(file)), host_path_(std::move(host_path)) {}

    awaitable<void> execute(run& current, exec_target& target) override;

    file_report report; ///< Set by `execute`.

private:
    protocol::file_request file_;
    std::filesystem::path host_path_;
};

/// Copies in and writes the request's files. The first that fails ends the run.
awaitable<void> send_request_files(run& current, exec_target& target);
/// Collects and copies out the request's files. One that fails gives a warning.
awaitable<void> fetch_request_files(run& current, exec_target& target);

} // namespace cofferdam::detail
