#include "support/log.hpp"

#include <spdlog/logger.h>

namespace cofferdam {

void log_sink::debug(std::string_view message) const {
    if (logger_) {
        logger_->log(spdlog::level::debug, spdlog::string_view_t{message.data(), message.size()});
    }
}

void log_sink::warn(std::string_view message) const {
    if (logger_) {
        logger_->log(spdlog::level::warn, spdlog::string_view_t{message.data(), message.size()});
    }
}

} // namespace cofferdam
