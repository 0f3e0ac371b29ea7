#pragma once

#include <cofferdam/result.hpp>

#include <chrono>
#include <map>

namespace cofferdam::cli {

/// Counts a batch's results, for a line that a terminal shows meanwhile and for the summary.
class progress {
public:
    using clock = std::chrono::steady_clock;

    explicit progress(bool on_terminal) : on_terminal_(on_terminal) {}

    void count(const result& outcome);

    /// Draws the line on stderr, if that is due, and tells when it next is.
    clock::time_point show(std::size_t running, std::size_t waiting);
    /// Erases the line, if results go to a terminal too or `for_good` is set.
    void clear(bool for_good = false);

    [[nodiscard]] std::string summary() const;

private:
    bool on_terminal_;
    bool shown_ = false;
    clock::time_point began_ = clock::now();
    clock::time_point next_ = began_;
    std::uint64_t done_ = 0;
    std::uint64_t non_zero_ = 0;
    std::map<status, std::uint64_t> by_status_;
};

} // namespace cofferdam::cli
