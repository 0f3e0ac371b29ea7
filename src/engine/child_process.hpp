#pragma once

#include "base/async.hpp"

#include <boost/asio/readable_pipe.hpp>
#include <boost/asio/writable_pipe.hpp>

#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

/// A program to start on the host, with its arguments.
struct program {
    std::vector<std::string> argv;                       ///< The first element is looked up in PATH.
    std::optional<std::vector<std::string>> environment; ///< By default, the host's variables are inherited.
    std::string_view executable;                         ///< If not empty, these bytes are executed in place of a file.
    int channel = -1; ///< If it is valid, the program gets this as descriptor 3. It excludes `executable`.
};

/// Describes how a child process ended.
struct process_exit {
    bool succeeded = false;
    bool timed_out = false;
    std::string output; ///< The unread rest of stdout, if that was requested.
    std::string errors; ///< The beginning of stderr.
};

/// A child process with pipes for stdin, stdout and stderr.
///
/// It has a session of its own, so that a terminal's Ctrl-C reaches only the host. It inherits no other descriptor and
/// no signal setting. Nothing here blocks or raises SIGPIPE.
class child_process {
public:
    /// Starts the process. Throws `std::system_error` if that fails.
    child_process(const executor& strand, const program& command);
    child_process(const child_process&) = delete;
    child_process& operator=(const child_process&) = delete;
    ~child_process();

    asio::writable_pipe& input() { return input_; }
    asio::readable_pipe& output() { return output_; }

    /// Reads what the process has written to stderr so far, without waiting for more.
    std::string take_errors();

    /// Reads the rest of stderr, and of stdout if `with_output` is set, and waits for the exit. Kills the process at
    /// the deadline. Call it at most once. Never throws.
    awaitable<process_exit> finish(clock::time_point deadline, bool with_output);

    /// Sends a signal to the child's process group, unless `finish` has completed.
    void signal(int number);

private:
    struct handle;

    asio::writable_pipe input_;
    asio::readable_pipe output_;
    asio::readable_pipe errors_;
    /// The child's end of `input_`. While it is open here too, a write to a dead child stalls instead of signalling.
    asio::readable_pipe input_reader_;
    std::unique_ptr<handle> process_; ///< Null once the process has been waited for.
};

/// Runs a short command to its end, and returns its stdout.
///
/// Throws `std::system_error` if it cannot be started, `no_answer_in_time` if it is late, and `std::runtime_error` with
/// its stderr if it fails.
awaitable<std::string> run_program(program command, clock::time_point deadline, std::string input = {});

} // namespace cofferdam
