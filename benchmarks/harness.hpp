#pragma once

#include "report.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

#include <functional>

namespace bench {

inline constexpr const char* sequential_workload = "`true`, one at a time";
inline constexpr const char* concurrent_workload = "`true`, 8 at once";

/// A runner with its own event loop. Each function returns when the loop runs out of work, so no container is still
/// starting or being removed.
class benchmark_runner {
public:
    explicit benchmark_runner(cofferdam::options settings);
    benchmark_runner(const benchmark_runner&) = delete;
    benchmark_runner& operator=(const benchmark_runner&) = delete;
    ~benchmark_runner();

    /// Runs the request `count` times, `concurrency` at once, and adds each run's time to `samples`. Throws if a run
    /// fails. Under `clean`, the runs take turns among `tenants` tenants.
    void repeat(series& samples, const cofferdam::request& run_request, std::size_t count, std::size_t concurrency = 1);
    cofferdam::result run_once(const cofferdam::request& run_request);
    void prewarm(const cofferdam::request& request_template, std::size_t count);
    void run_until_idle();

    std::size_t tenants = SIZE_MAX;
    std::size_t runs_begun = 0;
    boost::asio::io_context context{1};
    cofferdam::runner runner;
};

/// A new folder that commands can write to. The destructor deletes it.
struct scratch_folder {
    scratch_folder();
    scratch_folder(const scratch_folder&) = delete;
    scratch_folder& operator=(const scratch_folder&) = delete;
    ~scratch_folder();

    std::filesystem::path path;
};

/// Returns options for `engine` under which the pool starts containers in advance only when `prewarm` asks.
cofferdam::options options_for(cofferdam::engine_kind engine);
std::string engine_name(cofferdam::engine_kind engine);
cofferdam::request reuse_request(std::string script);
cofferdam::request clean_request(std::string script);

void require_success(const cofferdam::result& outcome);

/// Times `count` calls of `action`, spread over `concurrency` threads.
void repeat_blocking(series& samples, const std::function<void()>& action, std::size_t count,
                     std::size_t concurrency = 1);

/// Adds the time that `action` takes to the series' `busy_seconds`.
void measure_rate(series& samples, const std::function<void(series&)>& action);

// Each function measures one section of the benchmark, which --only can select.
void measure_latency(report& results, std::size_t rounds);
void measure_throughput(report& results, std::size_t rounds);
void measure_new_containers(report& results, std::size_t rounds);
void measure_real_work(report& results, std::size_t rounds);
void measure_python(report& results, std::size_t rounds);
void measure_tenants(report& results, std::size_t rounds);
void measure_flood(report& results, std::size_t rounds);
void measure_sleepers(report& results, std::size_t rounds);
void measure_queue(report& results, std::size_t rounds);
void measure_pool_keys(report& results, std::size_t rounds);
void measure_stall(report& results, std::size_t rounds);
void measure_fairness(report& results, std::size_t rounds);
void measure_timer_lag(report& results, std::size_t rounds);
void measure_workspaces(report& results, std::size_t rounds);
void measure_header(report& results, std::size_t rounds);
void measure_network(report& results, std::size_t rounds);
void measure_kubernetes(report& results, std::size_t rounds);
void measure_sandbox(report& results, std::size_t rounds);
void measure_client(report& results, std::size_t rounds);
void measure_everyday_work(report& results, std::size_t rounds);
void measure_service(report& results, std::size_t rounds);
void measure_features(report& results, std::size_t rounds);
void measure_judge(report& results, std::size_t rounds);
void measure_interpreter(report& results, std::size_t rounds);
void measure_ports(report& results, std::size_t rounds);

/// The part of `measure_ports` that Python does.
void measure_forward(report& results, std::size_t rounds);

} // namespace bench
