#include "base/log.hpp"

#include <spdlog/logger.h>

namespace cofferdam {

void optional_logger::debug(std::string_view message) const {
    if (logger_) {
        logger_->log(spdlog::level::debug, spdlog::string_view_t{message.data(), message.size()});
    }
}

void optional_logger::warn(std::string_view message) const {
    if (logger_) {
        logger_->log(spdlog::level::warn, spdlog::string_view_t{message.data(), message.size()});
    }
}

} // namespace cofferdam
