#pragma once

#include <memory>
#include <string_view>

namespace spdlog {
class logger;
} // namespace spdlog

namespace cofferdam {

/// Writes to the user's logger, if there is one. It never throws.
class optional_logger {
public:
    explicit optional_logger(std::shared_ptr<spdlog::logger> logger) : logger_(std::move(logger)) {}

    void debug(std::string_view message) const;
    void warn(std::string_view message) const;

private:
    std::shared_ptr<spdlog::logger> logger_;
};

} // namespace cofferdam
