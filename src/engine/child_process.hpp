#pragma once

#include "base/async.hpp"

#include <boost/asio/readable_pipe.hpp>
#include <boost/asio/writable_pipe.hpp>

#include <optional>
#include <string>
#include <vector>

namespace cofferdam {

struct program {
    std::vector<std::string> argv;                       ///< The first is looked up in PATH.
    std::optional<std::vector<std::string>> environment; ///< Default: the host's.
    std::string_view image;                              ///< If not empty, the executable itself.
};

/// A process with three pipes, in a session of its own, so that a terminal's Ctrl-C reaches only the host.
/// It inherits no other descriptor and no signal setting. Nothing here blocks or raises SIGPIPE.
class child {
public:
    /// Throws `std::system_error` if the program cannot be started.
    child(const executor& strand, const program& what);
    child(const child&) = delete;
    child& operator=(const child&) = delete;
    ~child();

    asio::writable_pipe& input() { return input_; }
    asio::readable_pipe& output() { return output_; }

    struct exit {
        bool succeeded = false;
        bool timed_out = false;
        std::string output; ///< What was left unread, if asked for.
        std::string errors;
    };

    /// Reads the rest and waits for the exit. Kills the process at the deadline.
    awaitable<exit> finish(clock::time_point deadline, bool with_output);

    /// Signals its process group.
    void signal(int number);

private:
    struct handle;

    asio::writable_pipe input_;
    asio::readable_pipe output_;
    asio::readable_pipe errors_;
    /// The child's end of `input_`. While it is open here too, a write to a dead child stalls instead of signalling.
    asio::readable_pipe input_reader_;
    std::unique_ptr<handle> process_; ///< Null once it has been waited for.
};

/// Runs a short command to its end, and gives its stdout. Throws, with its words, unless it succeeds in time.
awaitable<std::string> ask_program(program what, clock::time_point deadline, std::string input = {});

} // namespace cofferdam
