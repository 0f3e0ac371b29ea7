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

/// The timing samples of one method of running one workload. Reports label these "way" and "work".
struct series {
    std::string workload;
    std::string method;
    std::vector<double> milliseconds;
    double busy_seconds = 0; ///< The total time in which the samples were taken. It is set only for rates.

    /// Returns a percentile by the nearest-rank method. `fraction` is above 0 and at most 1.
    [[nodiscard]] double percentile(double fraction) const;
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
    /// Returns the series for this workload and method, adding it if needed. The reference stays valid.
    series& row(const std::string& workload, const std::string& method);

    void expect_at_most(std::string name, double value, double bound);
    void expect_at_least(std::string name, double value, double bound);

    /// The manual has the figures without their targets.
    [[nodiscard]] std::string markdown(bool with_targets) const;
    [[nodiscard]] std::string json() const;
    [[nodiscard]] std::string svg() const;

    std::string machine;
    std::deque<series> rows;
    std::vector<target> targets;
};

/// Formats `value` to three significant digits, or as a whole number if it has more digits than that.
std::string format_number(double value);

} // namespace bench
