#include "report.hpp"

#include <boost/json/serialize.hpp>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace bench {

double series::percentile(double fraction) const {
    auto sorted = milliseconds;
    std::ranges::sort(sorted);
    return sorted.at(static_cast<std::size_t>(std::ceil(fraction * static_cast<double>(sorted.size()))) - 1);
}

std::string format_number(double value) {
    std::ostringstream text;
    if (value >= 100) {
        text << std::llround(value);
    } else {
        text << std::setprecision(3) << value;
    }
    return text.str();
}

series& report::row(const std::string& workload, const std::string& method) {
    const auto found = std::ranges::find_if(
        rows, [&](const auto& entry) { return entry.workload == workload && entry.method == method; });
    return found != rows.end() ? *found : rows.emplace_back(series{workload, method, {}, 0});
}

void report::expect_at_most(std::string name, double value, double bound) {
    targets.push_back({std::move(name), value, bound, false});
}

void report::expect_at_least(std::string name, double value, double bound) {
    targets.push_back({std::move(name), value, bound, true});
}

std::string report::markdown(bool with_targets) const {
    std::ostringstream text;
    text << "# Figures\n\n"
         << machine << "\n\n"
         << (with_targets ? "| Measure | Result | Target | |\n|---|--:|---|---|\n"
                          : "| Measure | Result |\n|---|--:|\n");
    for (const auto& entry : targets) {
        text << "| " << entry.name << " | " << format_number(entry.value);
        if (with_targets) {
            text << " | " << (entry.is_minimum ? "at least " : "at most ") << entry.bound << " | "
                 << (entry.met() ? "met" : "**missed**");
        }
        text << " |\n";
    }
    text << "\n| Work | Way | Samples | p50, ms | p99, ms | Runs a second |\n|---|---|--:|--:|--:|--:|\n";
    for (const auto& row : rows) {
        text << "| " << row.workload << " | " << row.method << " | " << row.milliseconds.size() << " | "
             << format_number(row.p50()) << " | " << format_number(row.p99()) << " | "
             << (row.busy_seconds > 0 ? format_number(row.rate()) : "") << " |\n";
    }
    return text.str();
}

std::string report::json() const {
    const auto json_string = [](const std::string& text) {
        return boost::json::serialize(boost::json::string_view{text});
    };
    std::ostringstream text;
    text << std::boolalpha << "{\n  \"machine\": " << json_string(machine) << ",\n  \"targets\": [";
    for (const auto& entry : targets) {
        text << (&entry == targets.data() ? "" : ",") << "\n    {\"name\": " << json_string(entry.name)
             << ", \"value\": " << format_number(entry.value)
             << (entry.is_minimum ? ", \"at_least\": " : ", \"at_most\": ") << entry.bound
             << ", \"met\": " << entry.met() << '}';
    }
    text << "\n  ],\n  \"series\": [";
    for (const auto& row : rows) {
        text << (&row == &rows.front() ? "" : ",") << "\n    {\"work\": " << json_string(row.workload)
             << ", \"way\": " << json_string(row.method) << ", \"samples\": " << row.milliseconds.size()
             << ", \"p50_ms\": " << format_number(row.p50()) << ", \"p99_ms\": " << format_number(row.p99())
             << ", \"runs_per_second\": " << (row.busy_seconds > 0 ? format_number(row.rate()) : "null") << '}';
    }
    text << "\n  ]\n}\n";
    return text.str();
}

} // namespace bench
