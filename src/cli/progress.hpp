#pragma once

#include <cofferdam/result.hpp>

#include <chrono>
#include <map>

namespace cofferdam::cli {

/// Counts the results of a batch, for the progress line on a terminal and for the final summary.
class progress {
public:
    using clock = std::chrono::steady_clock;

    explicit progress(bool on_terminal) : on_terminal_(on_terminal) {}

    void count(const result& outcome);

    /// Draws the progress line on stderr if a redraw is due, and returns when the next one is.
    clock::time_point show(std::size_t running, std::size_t waiting);
    /// Erases the progress line if the results go to a terminal too, or if `permanently` is set.
    void clear(bool permanently = false);

    [[nodiscard]] std::string summary() const;

private:
    bool on_terminal_;
    bool shown_ = false;
    clock::time_point started_ = clock::now();
    clock::time_point next_redraw_ = started_;
    std::uint64_t done_ = 0;
    std::uint64_t non_zero_ = 0;
    std::map<status, std::uint64_t> by_status_;
};

} // namespace cofferdam::cli
