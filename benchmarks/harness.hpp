#pragma once

#include "report.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

#include <functional>

namespace bench {

inline constexpr const char* one_at_a_time = "`true`, one at a time";
inline constexpr const char* eight_at_once = "`true`, 8 at once";

/// A runner on a loop of its own. Each function returns when the loop is out of work, and so when no container is
/// starting or being removed.
class subject {
public:
    explicit subject(cofferdam::options settings);
    subject(const subject&) = delete;
    subject& operator=(const subject&) = delete;
    ~subject();

    /// Runs `asked` `count` times, `width` at once. Throws if a run fails.
    void repeat(series& into, const cofferdam::request& asked, std::size_t count, std::size_t width = 1);
    cofferdam::result once(const cofferdam::request& asked);
    void prewarm(const cofferdam::request& model, std::size_t count);
    void drive();

    boost::asio::io_context context{1};
    cofferdam::runner runner;
};

/// A new folder that commands can write to, deleted at the end.
struct scratch_folder {
    scratch_folder();
    scratch_folder(const scratch_folder&) = delete;
    scratch_folder& operator=(const scratch_folder&) = delete;
    ~scratch_folder();

    std::filesystem::path path;
};

/// With no spares but those that `prewarm` asks for.
cofferdam::options on(cofferdam::engine_kind engine);
std::string name_of(cofferdam::engine_kind engine);
cofferdam::request reused(std::string script);

void require_success(const cofferdam::result& outcome);

/// Times `count` calls, on `width` threads.
void repeat_blocking(series& into, const std::function<void()>& work, std::size_t count, std::size_t width = 1);

/// Adds the time that `work` takes to the series' `busy_seconds`.
void for_rate(series& into, const std::function<void(series&)>& work);

// The parts of the benchmark.
void measure_latency(report& all, std::size_t rounds);
void measure_throughput(report& all, std::size_t rounds);
void measure_real_work(report& all, std::size_t rounds);
void measure_flood(report& all, std::size_t rounds);
void measure_sleepers(report& all, std::size_t rounds);
void measure_queue(report& all, std::size_t rounds);
void measure_stall(report& all, std::size_t rounds);
void measure_fairness(report& all, std::size_t rounds);
void measure_timer_lag(report& all, std::size_t rounds);
void measure_workspaces(report& all, std::size_t rounds);
void measure_header(report& all, std::size_t rounds);
void measure_network(report& all, std::size_t rounds);
void measure_kubernetes(report& all, std::size_t rounds);
void measure_sandbox(report& all, std::size_t rounds);

} // namespace bench
