#pragma once

#include "rpc/line_splitter.hpp"

#include <cofferdam/request.hpp>

namespace cofferdam::rpc {

/// One line of a batch: a request, and the envelope that says how to answer it and where to run it.
struct batch_line {
    std::uint64_t number = 0;
    std::size_t size = 0;                              ///< The length of the line in bytes.
    std::string id = "null";                           ///< The line's id, as JSON.
    std::chrono::steady_clock::time_point accepted_at; ///< Set by whoever queues the line.
    std::string sandbox;                               ///< The name of the sandbox to use, if any.
    bool closes = false; ///< Whether the line closes that sandbox instead of running a command.
    /// A line for a sandbox has only its own fields here, because the sandbox supplies the defaults.
    request::settings settings;
    std::string error; ///< Why the line is rejected, if it is. It must then not be run.
};

/// Turns a stream of bytes into requests, and buffers at most one line.
class batch_parser {
public:
    batch_parser(request::settings defaults, std::size_t max_line, std::size_t max_depth)
        : defaults_(std::move(defaults)), lines_(max_line), max_depth_(max_depth) {}

    /// Returns the lines that `bytes` completes, except for blank ones. Pass no bytes at the end of the input.
    std::vector<batch_line> feed(std::string_view bytes);

private:
    void parse(std::string_view text, batch_line& line) const;

    request::settings defaults_;
    line_splitter lines_;
    std::size_t max_depth_;
};

} // namespace cofferdam::rpc
