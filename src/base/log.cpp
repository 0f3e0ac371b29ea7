#include "base/log.hpp"

#include <spdlog/logger.h>

namespace cofferdam {
namespace {

void log_at(spdlog::logger* logger, spdlog::level::level_enum level, std::string_view message) noexcept {
    try {
        if (logger != nullptr) {
            logger->log(level, spdlog::string_view_t{message.data(), message.size()});
        }
    } catch (...) { // NOLINT(bugprone-empty-catch): a user's sink that throws must not interrupt a run.
    }
}

} // namespace

void optional_logger::debug(std::string_view message) const {
    log_at(logger_.get(), spdlog::level::debug, message);
}

void optional_logger::warn(std::string_view message) const {
    log_at(logger_.get(), spdlog::level::warn, message);
}

} // namespace cofferdam
