#include "cli/progress.hpp"

#include <iomanip>
#include <iostream>
#include <sstream>
#include <utility>

#include <unistd.h>

namespace cofferdam::cli {

void progress::count(const result& outcome) {
    clear();
    ++done_;
    ++by_status_[outcome.status];
    non_zero_ += outcome.status == status::exited && outcome.exit_code != 0 ? 1 : 0;
}

void progress::show(std::size_t running, std::size_t waiting) {
    // With nothing to do, the user may be typing the next line.
    if (running + waiting > 0) {
        std::cerr << "\r\033[K" + std::to_string(done_) + " done, " + std::to_string(running) + " running, " +
                         std::to_string(waiting) + " waiting";
        shown_ = true;
    }
}

void progress::clear(bool permanently) {
    if (shown_ && (permanently || ::isatty(STDOUT_FILENO) == 1)) {
        std::cerr << "\r\033[K";
        shown_ = false;
    }
}

std::string progress::summary() const {
    std::ostringstream text;
    text << done_ << (done_ == 1 ? " result in " : " results in ") << std::fixed << std::setprecision(1)
         << std::chrono::duration<double>{clock::now() - started_}.count() << " s";
    const char* separator = ": ";
    for (const auto& [value, count] : by_status_) {
        text << std::exchange(separator, ", ") << count << ' ' << to_string(value);
        if (value == status::exited && non_zero_ > 0) {
            text << " (" << non_zero_ << " non-zero)";
        }
    }
    return std::move(text).str();
}

} // namespace cofferdam::cli
