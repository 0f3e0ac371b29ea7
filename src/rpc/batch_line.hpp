#pragma once

#include "rpc/line_splitter.hpp"

#include <cofferdam/request.hpp>

namespace cofferdam::cli {

struct batch_line {
    std::uint64_t number = 0;
    std::size_t size = 0;
    std::string id = "null"; ///< As JSON.
    std::chrono::steady_clock::time_point taken;
    std::string sandbox;
    bool closes = false;
    request::settings asked; ///< For a sandbox, without the options, which that has.
    std::string error;       ///< If set, `asked` is not to be run.
};

/// Turns a stream of bytes into requests, holding one line at most.
class batch_parser {
public:
    batch_parser(request::settings defaults, std::size_t max_line, std::size_t max_depth)
        : defaults_(std::move(defaults)), lines_(max_line), max_depth_(max_depth) {}

    /// The lines that `bytes` complete, but for blank ones. No bytes means the end of the input.
    std::vector<batch_line> feed(std::string_view bytes);

private:
    void parse(std::string_view text, batch_line& line) const;

    request::settings defaults_;
    line_splitter lines_;
    std::size_t max_depth_;
};

} // namespace cofferdam::cli
