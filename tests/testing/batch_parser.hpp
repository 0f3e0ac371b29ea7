#pragma once

#include "batch/line.hpp"
#include "request/overlay.hpp"

namespace cofferdam::batch {

/// Reads a stream of lines as `cofferdam batch` does, and lays each valid one over the options.
struct parser {
    parser(request options, std::size_t max_line, std::size_t max_depth, bool trusted = false)
        : splitter(max_line), depth(max_depth) {
        config.options = std::move(options);
        config.client = std::make_shared<serve::local_principal>(config.options, trusted);
    }

    std::vector<line> feed(std::string_view bytes) {
        std::vector<line> lines;
        for (const auto& input : splitter.feed(bytes)) {
            auto& parsed = lines.emplace_back(parse_line(input, depth, config));
            parsed.own = overlay(config.options, std::move(parsed.own));
        }
        return lines;
    }

    rpc::line_splitter splitter;
    std::size_t depth;
    serve::configuration config;
};

} // namespace cofferdam::batch
