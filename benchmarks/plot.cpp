// Draws the results as an SVG bar chart with logarithmic axes.

#include "harness.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

namespace bench {
namespace {

constexpr int bar_left = 280;
constexpr int pixels_per_decade = 110;
constexpr int row_height = 22;

/// Returns the x coordinate of `value` on an axis that runs from 0.1 to 10,000.
int x_of(double value) {
    return bar_left + static_cast<int>(pixels_per_decade * (std::log10(std::clamp(value, 0.1, 1e4)) + 1));
}

void draw_label(std::ostream& svg, int x, int y, const std::string& text, const char* attributes) {
    svg << "<text x='" << x << "' y='" << y << "' " << attributes << '>' << text << "</text>\n";
}

void draw_bar(std::ostream& svg, int y, double value, const char* colour, double opacity) {
    svg << "<rect x='" << bar_left << "' y='" << y + 3 << "' width='" << x_of(value) - bar_left << "' height='"
        << row_height - 6 << "' fill='" << colour << "' opacity='" << opacity << "'/>\n";
}

/// Draws the bars of one workload from `y` downwards, and advances `y` past them.
void draw_panel(std::ostream& svg, int& y, const report& results, std::string_view workload, const std::string& title) {
    const auto row_count = static_cast<int>(std::ranges::count(results.rows, workload, &series::workload));
    if (row_count == 0) {
        return;
    }
    draw_label(svg, 10, y + 24, title, "font-weight='bold' font-size='14'");
    y += 34;
    const int bottom = y + (row_count * row_height);
    for (const double tick : {0.1, 1.0, 10.0, 100.0, 1000.0, 10000.0}) {
        svg << "<path d='M" << x_of(tick) << ' ' << y << 'V' << bottom << "' stroke='#ddd'/>\n";
        draw_label(svg, x_of(tick), bottom + 14, format_number(tick), "text-anchor='middle' fill='#666'");
    }
    for (const auto& row : results.rows) {
        if (row.workload != workload) {
            continue;
        }
        const bool is_rate = row.busy_seconds > 0;
        const char* colour =
            row.method.ends_with("docker-cli") || row.method.ends_with("docker-api") ? "#1f6fb2" : "#777";
        const double bar_value = is_rate ? row.rate() : row.p99();
        draw_bar(svg, y, bar_value, colour, is_rate ? 1 : 0.3);
        if (!is_rate) {
            draw_bar(svg, y, row.p50(), colour, 1);
        }
        draw_label(svg, bar_left - 8, y + 15, row.method, "text-anchor='end'");
        draw_label(svg, x_of(bar_value) + 6, y + 15,
                   (is_rate ? "" : format_number(row.p50()) + " / ") + format_number(bar_value), "");
        y += row_height;
    }
    y += 20;
}

} // namespace

std::string report::svg() const {
    std::ostringstream body;
    int y = 0;
    draw_panel(body, y, *this, sequential_workload, "bash -c true, one at a time: milliseconds, p50 / p99");
    draw_panel(body, y, *this, concurrent_workload, "bash -c true, 8 at once: runs a second");
    return "<svg xmlns='http://www.w3.org/2000/svg' width='880' height='" + std::to_string(y + 10) +
           "' font-family='sans-serif' font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n" +
           body.str() + "</svg>\n";
}

} // namespace bench
