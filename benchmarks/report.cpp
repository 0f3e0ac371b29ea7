#include "report.hpp"

#include <boost/json/serialize.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace bench {

double series::percentile(double share) const {
    auto sorted = milliseconds;
    std::ranges::sort(sorted);
    return sorted.at(static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size()))) - 1);
}

std::string rounded(double value) {
    std::ostringstream text;
    if (value >= 100) {
        text << std::llround(value);
    } else {
        text << std::setprecision(3) << value;
    }
    return text.str();
}

series& report::of(const std::string& work, const std::string& way) {
    const auto found = std::ranges::find_if(rows, [&](const auto& row) { return row.work == work && row.way == way; });
    return found != rows.end() ? *found : rows.emplace_back(series{work, way, {}, 0});
}

void report::at_most(std::string name, double value, double bound) {
    targets.push_back({std::move(name), value, bound, false});
}

void report::at_least(std::string name, double value, double bound) {
    targets.push_back({std::move(name), value, bound, true});
}

std::string report::markdown() const {
    std::ostringstream text;
    text << machine << "\n\n| Measure | Result | Target | |\n|---|--:|---|---|\n";
    for (const auto& goal : targets) {
        text << "| " << goal.name << " | " << rounded(goal.value) << " | "
             << (goal.is_minimum ? "at least " : "at most ") << goal.bound << " | "
             << (goal.met() ? "met" : "**missed**") << " |\n";
    }
    text << "\n| Work | Way | Samples | p50, ms | p99, ms | Runs a second |\n|---|---|--:|--:|--:|--:|\n";
    for (const auto& row : rows) {
        text << "| " << row.work << " | " << row.way << " | " << row.milliseconds.size() << " | " << rounded(row.p50())
             << " | " << rounded(row.p99()) << " | " << (row.busy_seconds > 0 ? rounded(row.rate()) : "") << " |\n";
    }
    return text.str();
}

std::string report::json() const {
    const auto string = [](const std::string& text) { return boost::json::serialize(boost::json::string_view{text}); };
    std::ostringstream text;
    text << std::boolalpha << "{\n  \"machine\": " << string(machine) << ",\n  \"targets\": [";
    for (const auto& goal : targets) {
        text << (&goal == targets.data() ? "" : ",") << "\n    {\"name\": " << string(goal.name)
             << ", \"value\": " << rounded(goal.value) << (goal.is_minimum ? ", \"at_least\": " : ", \"at_most\": ")
             << goal.bound << ", \"met\": " << goal.met() << '}';
    }
    text << "\n  ],\n  \"series\": [";
    for (const auto& row : rows) {
        text << (&row == &rows.front() ? "" : ",") << "\n    {\"work\": " << string(row.work)
             << ", \"way\": " << string(row.way) << ", \"samples\": " << row.milliseconds.size()
             << ", \"p50_ms\": " << rounded(row.p50()) << ", \"p99_ms\": " << rounded(row.p99())
             << ", \"runs_per_second\": " << (row.busy_seconds > 0 ? rounded(row.rate()) : "null") << '}';
    }
    text << "\n  ]\n}\n";
    return text.str();
}

} // namespace bench
