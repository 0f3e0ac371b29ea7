// Bars on logarithmic axes, as SVG.

#include "harness.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace bench {
namespace {

constexpr int left = 280;
constexpr int decade = 110;
constexpr int row_height = 22;

/// The axis runs from 0.1 to 10,000.
int x_of(double value) {
    return left + static_cast<int>(decade * (std::log10(std::clamp(value, 0.1, 1e4)) + 1));
}

void label(std::ostream& svg, int x, int y, const std::string& text, const char* attributes) {
    svg << "<text x='" << x << "' y='" << y << "' " << attributes << '>' << text << "</text>\n";
}

void bar(std::ostream& svg, int y, double value, const char* colour, double opacity) {
    svg << "<rect x='" << left << "' y='" << y + 3 << "' width='" << x_of(value) - left << "' height='"
        << row_height - 6 << "' fill='" << colour << "' opacity='" << opacity << "'/>\n";
}

/// Draws from `y` down, and moves `y` past it.
void panel(std::ostream& svg, int& y, const report& all, std::string_view work, const std::string& title) {
    const auto count = static_cast<int>(std::ranges::count(all.rows, work, &series::work));
    if (count == 0) {
        return;
    }
    label(svg, 10, y + 24, title, "font-weight='bold' font-size='14'");
    y += 34;
    const int bottom = y + (count * row_height);
    for (const double tick : {0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0}) {
        svg << "<path d='M" << x_of(tick) << ' ' << y << 'V' << bottom << "' stroke='#ddd'/>\n";
        label(svg, x_of(tick), bottom + 14, rounded(tick), "text-anchor='middle' fill='#666'");
    }
    for (const auto& row : all.rows) {
        if (row.work != work) {
            continue;
        }
        const bool is_rate = row.busy_seconds > 0;
        const char* colour = row.way.starts_with("reuse") || row.way.starts_with("fresh") ? "#1f6fb2" : "#777";
        const double end = is_rate ? row.rate() : row.p99();
        bar(svg, y, end, colour, is_rate ? 1 : 0.3);
        if (!is_rate) {
            bar(svg, y, row.p50(), colour, 1);
        }
        label(svg, left - 8, y + 15, row.way, "text-anchor='end'");
        label(svg, x_of(end) + 6, y + 15, (is_rate ? "" : rounded(row.p50()) + " / ") + rounded(end), "");
        y += row_height;
    }
    y += 20;
}

} // namespace

std::string report::svg() const {
    std::ostringstream body;
    int y = 0;
    panel(body, y, *this, one_at_a_time, "bash -c true, one at a time: milliseconds, p50 / p99");
    panel(body, y, *this, eight_at_once, "bash -c true, 8 at once: runs a second");
    return "<svg xmlns='http://www.w3.org/2000/svg' width='880' height='" + std::to_string(y + 10) +
           "' font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n" +
           body.str() + "</svg>\n";
}

} // namespace bench
