#pragma once

#include <chrono>
#include <deque>
#include <string>
#include <vector>

namespace bench {

using clock = std::chrono::steady_clock;

inline double milliseconds_since(clock::time_point start) {
    return std::chrono::duration<double, std::milli>{clock::now() - start}.count();
}

/// The samples of one way to do one kind of work.
struct series {
    std::string work;
    std::string way;
    std::vector<double> milliseconds;
    double busy_seconds = 0; ///< For a rate: the time in which the samples were taken.

    /// By nearest rank.
    [[nodiscard]] double percentile(double share) const;
    [[nodiscard]] double p50() const { return percentile(0.5); }
    [[nodiscard]] double p99() const { return percentile(0.99); }
    [[nodiscard]] double rate() const { return static_cast<double>(milliseconds.size()) / busy_seconds; }
};

struct target {
    std::string name;
    double value;
    double bound;
    bool is_minimum;

    [[nodiscard]] bool met() const { return is_minimum ? value >= bound : value <= bound; }
};

class report {
public:
    /// Finds or adds it. The reference stays valid.
    series& of(const std::string& work, const std::string& way);

    void at_most(std::string name, double value, double bound);
    void at_least(std::string name, double value, double bound);

    [[nodiscard]] std::string markdown() const;
    [[nodiscard]] std::string json() const;
    [[nodiscard]] std::string svg() const;

    std::string machine;
    std::deque<series> rows;
    std::vector<target> targets;
};

/// Three significant digits, or the whole number if it has more.
std::string rounded(double value);

} // namespace bench
