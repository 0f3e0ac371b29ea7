#include "base/metrics.hpp"

#include <algorithm>
#include <locale>
#include <sstream>

namespace cofferdam {
namespace {

void write_header(std::ostream& text, std::string_view name, std::string_view type, std::string_view help) {
    text << "# HELP cofferdam_" << name << ' ' << help << "\n# TYPE cofferdam_" << name << ' ' << type << '\n';
}

void write_value(std::ostream& text, std::string_view name, std::string_view help, std::uint64_t value) {
    write_header(text, name, name.ends_with("_total") ? "counter" : "gauge", help);
    text << "cofferdam_" << name << ' ' << value << '\n';
}

void write_histogram(std::ostream& text, std::string_view name, std::string_view help, const histogram& times) {
    write_header(text, name, "histogram", help);
    std::uint64_t cumulative = 0;
    for (std::size_t i = 0; i < histogram::bounds.size(); ++i) {
        cumulative += times.buckets[i];
        text << "cofferdam_" << name << "_bucket{le=\"" << histogram::bounds[i] << "\"} " << cumulative << '\n';
    }
    text << "cofferdam_" << name << "_bucket{le=\"+Inf\"} " << times.count << '\n'
         << "cofferdam_" << name << "_sum " << times.sum.count() << '\n'
         << "cofferdam_" << name << "_count " << times.count << '\n';
}

} // namespace

void record(histogram& times, std::chrono::duration<double> time) noexcept {
    const auto& bounds = histogram::bounds;
    ++times.buckets[static_cast<std::size_t>(std::ranges::lower_bound(bounds, time.count()) - bounds.begin())];
    ++times.count;
    times.sum += time;
}

std::string to_prometheus(const stats& snapshot) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(15);
    write_value(text, "runs_queued", "Runs waiting for admission.", snapshot.queued);
    write_value(text, "runs_running", "Runs admitted and not yet finished.", snapshot.running);
    write_value(text, "reserved_memory_bytes", "Sum of the admitted runs' memory limits.",
                snapshot.reserved_memory_bytes);

    write_header(text, "containers", "gauge", "Containers by state.");
    const auto& now = snapshot.containers;
    for (const auto& [state, count] : {std::pair{"starting", now.starting}, std::pair{"idle", now.idle},
                                       std::pair{"busy", now.busy}, std::pair{"removing", now.removing}}) {
        text << "cofferdam_containers{state=\"" << state << "\"} " << count << '\n';
    }
    write_value(text, "containers_started_total", "Containers that became ready.", snapshot.containers_started);
    write_value(text, "containers_evicted_total", "Idle containers removed to make room.", snapshot.containers_evicted);

    write_header(text, "runs_total", "counter", "Finished runs by status.");
    for (int number = 0; number <= static_cast<int>(status::error); ++number) {
        const auto value = static_cast<status>(number);
        const auto found = snapshot.outcomes.find(value);
        text << "cofferdam_runs_total{status=\"" << to_string(value) << "\"} "
             << (found == snapshot.outcomes.end() ? 0 : found->second) << '\n';
    }
    write_header(text, "run_errors_total", "counter", "Finished runs by error code.");
    for (const auto& [code, count] : snapshot.errors) {
        text << "cofferdam_run_errors_total{code=\"" << code << "\"} " << count << '\n';
    }
    write_header(text, "run_cpu_seconds_total", "counter", "CPU time of finished runs.");
    text << "cofferdam_run_cpu_seconds_total " << std::chrono::duration<double>{snapshot.cpu_time}.count() << '\n';
    write_value(text, "warm_hits_total", "Containers obtained without waiting for a start.", snapshot.warm_hits);
    write_value(text, "warm_misses_total", "Containers obtained after waiting for a start.", snapshot.warm_misses);
    write_histogram(text, "queue_seconds", "Time until admission.", snapshot.queue_time);
    write_histogram(text, "container_wait_seconds", "Time from admission until a container was ready.",
                    snapshot.container_time);
    write_histogram(text, "run_seconds", "Time from the call to its result.", snapshot.total_time);
    return std::move(text).str();
}

} // namespace cofferdam
