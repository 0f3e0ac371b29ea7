#include "base/metrics.hpp"
#include "testing/shell.hpp"

#include <cofferdam/stats.hpp>

using namespace cofferdam;
using namespace std::chrono_literals;

TEST_CASE("Prometheus text has cumulative buckets and every status") {
    stats snapshot;
    snapshot.queued = 3;
    snapshot.containers.idle = 2;
    snapshot.outcomes[status::timed_out] = 7;
    for (const auto time : {1ms, 2ms, 1'000'000ms}) {
        record(snapshot.total_time, time);
    }
    const auto text = to_prometheus(snapshot);
    for (const char* line :
         {"# TYPE cofferdam_runs_queued gauge\ncofferdam_runs_queued 3\n", "cofferdam_containers{state=\"idle\"} 2\n",
          "# TYPE cofferdam_runs_total counter\n", "cofferdam_runs_total{status=\"timed_out\"} 7\n",
          "cofferdam_runs_total{status=\"error\"} 0\n", "cofferdam_run_seconds_bucket{le=\"0.001\"} 1\n",
          "cofferdam_run_seconds_bucket{le=\"300\"} 2\n", "cofferdam_run_seconds_bucket{le=\"+Inf\"} 3\n",
          "cofferdam_run_seconds_sum 1000.003\n"}) {
        CHECK_HAS(text, line);
    }
}
