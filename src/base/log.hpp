#pragma once

#include <cofferdam/options.hpp>

#include <string_view>

namespace cofferdam {

/// The caller's logger, if there is one.
class optional_logger {
public:
    explicit optional_logger(std::shared_ptr<spdlog::logger> logger) : logger_(std::move(logger)) {}

    void debug(std::string_view message) const;
    void warn(std::string_view message) const;

private:
    std::shared_ptr<spdlog::logger> logger_;
};

} // namespace cofferdam
