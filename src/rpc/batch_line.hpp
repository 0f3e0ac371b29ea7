#pragma once

#include "rpc/line_splitter.hpp"

#include <cofferdam/request.hpp>

#include <boost/json/object.hpp>

namespace cofferdam::rpc {

/// One line of a batch: a request, and the envelope that says how to answer it and where to run it.
struct batch_line {
    std::uint64_t number = 0;
    std::size_t size = 0;                              ///< The length of the line in bytes.
    std::string id = "null";                           ///< The line's id, as JSON.
    std::chrono::steady_clock::time_point accepted_at; ///< Set by whoever queues the line.
    std::string sandbox;                               ///< The name of the sandbox to use, if any.
    bool closes = false;  ///< Whether the line closes that sandbox instead of running a command.
    std::string snapshot; ///< The image to save that sandbox as, instead of running a command, if any.
    /// The request. For a sandbox it has only the command's settings, and the sandbox supplies the rest.
    request::settings settings;
    /// The fields with which the line opens its sandbox, or which must repeat those that opened it.
    boost::json::object container_fields;
    bool names_user = false; ///< Whether the line has a `user`, even an empty one.
    std::string error;       ///< Why the line is rejected, if it is. It must then not be run.
};

/// Selects whether a line may let a command reach more than the defaults do.
enum class line_trust { untrusted, trusted };

/// Turns a stream of bytes into requests, and buffers at most one line.
class batch_parser {
public:
    batch_parser(request::settings defaults, std::size_t max_line, std::size_t max_depth,
                 line_trust trust = line_trust::untrusted)
        : defaults_(std::move(defaults)), lines_(max_line), max_depth_(max_depth), trust_(trust) {}

    /// Returns the lines that `bytes` completes, except for blank ones. Pass no bytes at the end of the input.
    std::vector<batch_line> feed(std::string_view bytes);

private:
    void parse(std::string_view text, batch_line& line) const;

    request::settings defaults_;
    line_splitter lines_;
    std::size_t max_depth_;
    line_trust trust_;
};

} // namespace cofferdam::rpc
