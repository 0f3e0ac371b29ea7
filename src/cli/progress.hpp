#pragma once

#include <cofferdam/result.hpp>

#include <chrono>
#include <map>

namespace cofferdam::cli {

/// Counts the results of a batch, for the progress line on a terminal and for the final summary.
class progress {
public:
    /// Counts a result, and makes way for it on a terminal.
    void count(const result& outcome);

    /// Draws the progress line on stderr.
    void show(std::size_t running, std::size_t waiting);
    /// Erases the progress line if the results go to a terminal too, or if `permanently` is set.
    void clear(bool permanently = false);

    [[nodiscard]] std::string summary() const;

private:
    using clock = std::chrono::steady_clock;

    bool shown_ = false;
    clock::time_point started_ = clock::now();
    std::uint64_t done_ = 0;
    std::uint64_t non_zero_ = 0;
    std::map<status, std::uint64_t> by_status_;
};

} // namespace cofferdam::cli
