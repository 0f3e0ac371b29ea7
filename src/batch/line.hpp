#pragma once

#include "rpc/line_splitter.hpp"
#include "serve/session.hpp"

namespace cofferdam::batch {

/// One line of a batch: a request, and the envelope that says how to answer it and where to run it.
struct line {
    std::uint64_t number = 0;
    std::size_t size = 0;    ///< The length of the line in bytes.
    std::string id = "null"; ///< The line's id, as JSON.
    std::string sandbox;     ///< The name of the sandbox to use, if any.
    bool closes = false;     ///< Whether the line closes that sandbox instead of running a command.
    std::string snapshot;    ///< The image to save that sandbox as, instead of running a command, if any.
    request own;             ///< The line's own command and settings, without the options.
    std::string error;       ///< Why the line is rejected, if it is. It then has nothing else but its number and id.
};

line parse_line(const rpc::input_line& input, std::size_t max_depth, const serve::configuration& config);

} // namespace cofferdam::batch
