#pragma once

#include <memory>

namespace spdlog {
class logger;
} // namespace spdlog

namespace cofferdam::cli {

/// Returns the logger of `--verbose`.
std::shared_ptr<spdlog::logger> make_stderr_logger();

} // namespace cofferdam::cli
