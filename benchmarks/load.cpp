// Measures what load costs the host in memory, CPU and event loop time.

#include "harness.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <csignal>
#include <cstring>
#include <ctime>
#include <fstream>
#include <thread>

#include <malloc.h>

namespace bench {
namespace {

using namespace cofferdam;
using namespace std::chrono_literals;
namespace asio = boost::asio;

double status_kib(std::string_view key) {
    std::ifstream status{"/proc/self/status"};
    for (std::string line; std::getline(status, line);) {
        if (line.starts_with(key)) {
            return std::stod(line.substr(key.size()));
        }
    }
    throw std::runtime_error{"no memory figures in /proc"};
}

/// Measures how far the process's peak resident size has risen since construction.
class memory_growth_meter {
public:
    memory_growth_meter() {
        // Without trimming, the growth would hide in memory that earlier sections have freed.
        static_cast<void>(::malloc_trim(0));
        std::ofstream{"/proc/self/clear_refs"} << "5";
        initial_kib_ = status_kib("VmRSS:");
    }
    [[nodiscard]] double growth_kib() const { return status_kib("VmHWM:") - initial_kib_; }

private:
    double initial_kib_ = 0;
};

asio::awaitable<void> start_sleeper(runner& command_runner, std::string nonce, running_command& command) {
    command = co_await command_runner.async_start(request::script("trap : USR1; echo up; sleep 900; echo $NONCE")
                                                      .env("NONCE", nonce)
                                                      .memory(32UL << 20U)
                                                      .timeout(15min),
                                                  asio::use_awaitable);
    co_await command.async_read(asio::use_awaitable);
}

/// Returns the longest time for which a single handler blocks the event loop during one run.
double longest_handler_ms(benchmark_runner& host, const request& run_request) {
    host.runner.async_run(run_request, [](error_code, const result& outcome) { require_success(outcome); });
    host.context.restart();
    double longest = 0;
    while (!host.context.stopped()) {
        const auto start = clock::now();
        const auto handlers = host.context.poll_one();
        longest = std::max(longest, milliseconds_since(start));
        if (handlers == 0) {
            std::this_thread::sleep_for(1ms);
        }
    }
    return longest;
}

} // namespace

void measure_flood(report& results, std::size_t rounds) {
    const std::string flood_script = "head -c 1G /dev/zero";
    auto& piped = results.row("1 GiB of output", "piped to cat in the container");
    auto& capped = results.row("1 GiB of output", "capped");
    benchmark_runner host{options_for(engine_kind::docker_cli)};
    host.run_once(reuse_request("true"));
    const memory_growth_meter memory;
    for (std::size_t round = 0; round < rounds; ++round) {
        host.repeat(piped, reuse_request(flood_script + " | cat >/dev/null"), 1);
        host.repeat(capped, reuse_request(flood_script), 1);
    }
    results.expect_at_most("1 GiB of output: p50 / piping it to cat", capped.p50() / piped.p50(), 1.3);
    results.expect_at_most("1 GiB of output: host memory growth, MiB", memory.growth_kib() / 1024, 8);
}

void measure_sleepers(report& results, std::size_t /*rounds*/) {
    constexpr std::size_t count = 200;
    auto settings = options_for(engine_kind::docker_api);
    settings.admission.max_running = count;
    settings.admission.max_memory = UINT64_MAX;
    benchmark_runner host{settings};
    host.run_once(request::script("true"));

    const memory_growth_meter memory;
    std::vector<running_command> commands(count);
    std::size_t asleep = 0;
    std::size_t wrong_results = count;
    double growth_kib = 0;
    const auto wake_all = [&] {
        growth_kib = memory.growth_kib();
        for (std::size_t i = 0; i < count; ++i) {
            commands[i].signal(SIGUSR1);
            commands[i].async_wait([&, i](error_code, const result& outcome) {
                wrong_results -= outcome.succeeded() && outcome.out.data == "up\n" + std::to_string(i) + '\n' ? 1U : 0U;
            });
        }
    };
    asio::steady_timer settle_timer{host.context};
    for (std::size_t i = 0; i < count; ++i) {
        asio::co_spawn(host.context, start_sleeper(host.runner, std::to_string(i), commands[i]),
                       [&](const std::exception_ptr& thrown) {
                           if (thrown) {
                               std::rethrow_exception(thrown);
                           }
                           if (++asleep == count) {
                               settle_timer.expires_after(2s);
                               settle_timer.async_wait([&](error_code) { wake_all(); });
                           }
                       });
    }
    host.run_until_idle();
    results.expect_at_most("200 sleeping at once: wrong results", static_cast<double>(wrong_results), 0);
    results.expect_at_most("200 sleeping at once: host memory for each, KiB", growth_kib / count, 256);
}

void measure_tenants(report& results, std::size_t rounds) {
    constexpr std::size_t concurrency = 8;
    auto settings = options_for(engine_kind::docker_api);
    settings.admission.max_running = concurrency;
    benchmark_runner host{settings};
    host.prewarm(clean_request("true"), concurrency);
    const auto serve = [&](std::size_t tenants, std::size_t runs) -> series& {
        auto& row = results.row("`true` under clean, 8 at once", std::to_string(tenants) + " tenants");
        host.tenants = tenants;
        measure_rate(row, [&](series& samples) { host.repeat(samples, clean_request("true"), runs, concurrency); });
        return row;
    };
    // The samples' own memory is reserved first, so that it does not count as growth.
    for (const std::size_t tenants : {10UL, 10'000UL}) {
        serve(tenants, 0).milliseconds.assign(2000 * (rounds + 1), 0);
        serve(tenants, 0).milliseconds.clear();
    }
    serve(10, 2000);
    const auto few_containers = host.runner.stats().containers_started;
    const auto few_memory = status_kib("VmRSS:");
    for (std::size_t round = 0; round < rounds; ++round) {
        // All rounds together have a run for each of the 10,000 tenants, with the default of 5.
        const auto position = host.runs_begun;
        serve(10, 2000);
        host.runs_begun = position;
        serve(10'000, 2000);
    }
    results.expect_at_most("clean: the rate with 10 tenants / with 10,000",
                           serve(10, 0).rate() / serve(10'000, 0).rate(), 1.1);
    results.expect_at_most("clean: further containers for 10,000 tenants",
                           static_cast<double>(host.runner.stats().containers_started - few_containers), 0);
    results.expect_at_most("clean: host memory after 10,000 tenants / after 10", status_kib("VmRSS:") / few_memory,
                           1.01);
}

void measure_queue(report& results, std::size_t rounds) {
    auto settings = options_for(engine_kind::docker_api);
    settings.admission.max_running = 4;
    benchmark_runner host{settings};
    host.prewarm(reuse_request("true"), 4);
    auto& short_queue = results.row("host CPU for each queued run", "1,000 queued");
    auto& long_queue = results.row("host CPU for each queued run", "10,000 queued");
    const auto measure = [&](series& samples, std::size_t count) {
        series unused;
        const auto before = std::clock();
        host.repeat(unused, reuse_request("true"), count, count);
        samples.milliseconds.push_back(1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC /
                                       static_cast<double>(count));
    };
    for (std::size_t round = 0; round < (rounds + 1) / 2; ++round) {
        measure(short_queue, 1000);
        measure(long_queue, 10'000);
        measure(short_queue, 1000);
    }
    results.expect_at_most("cost of a run, 10,000 queued against 1,000: difference, %",
                           100 * std::abs((long_queue.p50() / short_queue.p50()) - 1), 20);
}

void measure_pool_keys(report& results, std::size_t rounds) {
    constexpr std::size_t key_count = 2000;
    benchmark_runner one_key{options_for(engine_kind::docker_api)};
    benchmark_runner many_keys{options_for(engine_kind::docker_api)};
    // A prewarm of a missing image leaves a key in the pool, and no container on the engine.
    std::size_t refused = 0;
    for (std::size_t key = 0; key < key_count; ++key) {
        many_keys.runner.async_prewarm(
            reuse_request("true").image("cofferdam-missing-" + std::to_string(key)), 1,
            [&](error_code error, const container_report&) { refused += error == errc::image_missing ? 1U : 0U; });
    }
    many_keys.run_until_idle();
    if (refused != key_count) {
        throw std::runtime_error{"the pool did not get its keys"};
    }
    const auto measure = [&](benchmark_runner& host, const char* method) -> series& {
        constexpr std::size_t count = 500;
        auto& samples = results.row("host CPU for each run", method);
        series unused;
        host.run_once(reuse_request("true"));
        const auto before = std::clock();
        host.repeat(unused, reuse_request("true"), count);
        samples.milliseconds.push_back(1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / count);
        return samples;
    };
    double ratio = 0;
    for (std::size_t round = 0; round < rounds; ++round) {
        const auto baseline = measure(one_key, "1 pool key").p50();
        ratio = measure(many_keys, "2,000 pool keys").p50() / baseline;
    }
    results.expect_at_most("cost of a run, 2,000 pool keys / 1", ratio, 1.2);
}

void measure_stall(report& results, std::size_t rounds) {
    benchmark_runner host{options_for(engine_kind::docker_cli)};
    host.run_once(request::script("true"));
    auto& small_host = results.row("longest stall of the loop in a fresh run", "small host");
    auto& large_host = results.row("longest stall of the loop in a fresh run", "host with 2 GiB resident");
    const auto sample = [&](series& samples) {
        for (int i = 0; i < 3; ++i) {
            samples.milliseconds.push_back(longest_handler_ms(host, request::script("true")));
        }
    };
    for (std::size_t round = 0; round < rounds; ++round) {
        sample(small_host);
        const std::vector<char> resident_memory(2UL << 30U, 1);
        if (status_kib("VmRSS:") * 1024 < static_cast<double>(resident_memory.size()) || resident_memory[round] != 1) {
            throw std::runtime_error{"the ballast is not resident"};
        }
        sample(large_host);
    }
    results.expect_at_most("starting docker with 2 GiB resident: stall / a small host's",
                           large_host.p50() / small_host.p50(), 2);
}

void measure_fairness(report& results, std::size_t rounds) {
    std::size_t admitted_since_quiet_submitted = 0;
    std::size_t worst_position = 0;
    auto settings = options_for(engine_kind::docker_api);
    settings.admission.max_running = 4;
    settings.admission.scheduler = schedulers::fair_share();
    settings.observer = [&](const run_event& event) {
        admitted_since_quiet_submitted += event.type == run_event::kind::admitted ? 1U : 0U;
        if (event.tenant == "quiet" && event.type == run_event::kind::submitted) {
            admitted_since_quiet_submitted = 0;
        } else if (event.tenant == "quiet" && event.type == run_event::kind::admitted) {
            worst_position = std::max(worst_position, admitted_since_quiet_submitted);
        }
    };
    benchmark_runner host{settings};
    const auto quiet_request = reuse_request("true").tenant("quiet");
    host.run_once(quiet_request);
    auto& latency = results.row("a quiet tenant's run during a flood", "fair_share");
    std::size_t flood_completed = 0;
    bool quiet_run_pending = false;
    const auto on_flood_result = [&](error_code, const result& outcome) {
        require_success(outcome);
        if (++flood_completed % 50 == 0 && !std::exchange(quiet_run_pending, true)) {
            host.runner.async_run(quiet_request, [&, start = clock::now()](error_code, const result& quiet_outcome) {
                require_success(quiet_outcome);
                latency.milliseconds.push_back(milliseconds_since(start));
                quiet_run_pending = false;
            });
        }
    };
    for (std::size_t i = 0; i < std::min(500 * rounds, settings.admission.max_queued); ++i) {
        host.runner.async_run(reuse_request("true").tenant("flood"), on_flood_result);
    }
    host.run_until_idle();
    results.expect_at_most("another tenant's place among the next admitted, at worst",
                           static_cast<double>(worst_position), 2);
}

void measure_timer_lag(report& results, std::size_t rounds) {
    benchmark_runner host{options_for(engine_kind::docker_cli)};
    host.prewarm(reuse_request("true"), 8);
    const auto measure_under_load = [&](const std::string& load, const request& run_request, std::size_t count) {
        auto& lag = results.row("lateness of a 1 ms timer", load);
        series runs;
        asio::steady_timer timer{host.context};
        std::function<void()> tick = [&] {
            timer.expires_after(1ms);
            timer.async_wait([&](error_code) {
                lag.milliseconds.push_back(milliseconds_since(timer.expiry()));
                if (runs.milliseconds.size() < count) {
                    tick();
                }
            });
        };
        tick();
        host.repeat(runs, run_request, count, 8);
    };
    measure_under_load("8 commands sleeping", reuse_request("sleep 1"), 8);
    measure_under_load("reuse, 8 at once", reuse_request("true"), 400 * rounds);
    measure_under_load("fresh, docker-cli, 8 at once", request::script("true"), 8 * rounds);
}

} // namespace bench
