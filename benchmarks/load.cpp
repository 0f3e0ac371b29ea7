// What load costs the host: memory, CPU, and the loop's time.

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

/// How far the resident size has peaked above what it was when this was made.
class memory_watch {
public:
    memory_watch() {
        static_cast<void>(::malloc_trim(0)); // Or the growth would hide in memory that earlier parts have freed.
        std::ofstream{"/proc/self/clear_refs"} << "5";
        before_ = status_kib("VmRSS:");
    }
    [[nodiscard]] double growth_kib() const { return status_kib("VmHWM:") - before_; }

private:
    double before_ = 0;
};

asio::awaitable<void> fall_asleep(runner& sandbox, std::string nonce, running_command& command) {
    command = co_await sandbox.async_start(request::script("trap : USR1; echo up; sleep 900; echo $NONCE")
                                               .env("NONCE", nonce)
                                               .memory(32UL << 20U)
                                               .timeout(15min),
                                           asio::use_awaitable);
    co_await command.async_read(asio::use_awaitable);
}

/// The longest that one handler keeps the loop, over one run.
double longest_handler(subject& one, const request& asked) {
    one.runner.async_run(asked, [](error_code, const result& outcome) { require_success(outcome); });
    one.context.restart();
    double longest = 0;
    while (!one.context.stopped()) {
        const auto start = clock::now();
        const auto handlers = one.context.poll_one();
        longest = std::max(longest, milliseconds_since(start));
        if (handlers == 0) {
            std::this_thread::sleep_for(1ms);
        }
    }
    return longest;
}

} // namespace

void measure_flood(report& all, std::size_t rounds) {
    const std::string source = "head -c 1G /dev/zero";
    auto& piped = all.of("1 GiB of output", "piped to cat in the container");
    auto& capped = all.of("1 GiB of output", "capped");
    subject one{on(engine_kind::docker_cli)};
    one.once(reused("true"));
    const memory_watch memory;
    for (std::size_t round = 0; round < rounds; ++round) {
        one.repeat(piped, reused(source + " | cat >/dev/null"), 1);
        one.repeat(capped, reused(source), 1);
    }
    all.at_most("1 GiB of output: p50 / piping it to cat", capped.p50() / piped.p50(), 1.3);
    all.at_most("1 GiB of output: host memory growth, MiB", memory.growth_kib() / 1024, 8);
}

void measure_sleepers(report& all, std::size_t /*rounds*/) {
    constexpr std::size_t count = 200;
    auto settings = on(engine_kind::docker_api);
    settings.admission.max_running = count;
    settings.admission.max_memory = UINT64_MAX;
    subject one{settings};
    one.once(request::script("true"));

    const memory_watch memory;
    std::vector<running_command> commands(count);
    std::size_t asleep = 0;
    std::size_t wrong = count;
    double growth = 0;
    const auto wake_all = [&] {
        growth = memory.growth_kib();
        for (std::size_t i = 0; i < count; ++i) {
            commands[i].signal(SIGUSR1);
            commands[i].async_wait([&, i](error_code, const result& outcome) {
                wrong -= outcome.succeeded() && outcome.out.data == "up\n" + std::to_string(i) + '\n' ? 1U : 0U;
            });
        }
    };
    asio::steady_timer settle{one.context};
    for (std::size_t i = 0; i < count; ++i) {
        asio::co_spawn(one.context, fall_asleep(one.runner, std::to_string(i), commands[i]),
                       [&](const std::exception_ptr& thrown) {
                           if (thrown) {
                               std::rethrow_exception(thrown);
                           }
                           if (++asleep == count) {
                               settle.expires_after(2s);
                               settle.async_wait([&](error_code) { wake_all(); });
                           }
                       });
    }
    one.drive();
    all.at_most("200 sleeping at once: wrong results", static_cast<double>(wrong), 0);
    all.at_most("200 sleeping at once: host memory for each, KiB", growth / count, 256);
}

void measure_queue(report& all, std::size_t rounds) {
    auto settings = on(engine_kind::docker_api);
    settings.admission.max_running = 4;
    subject one{settings};
    one.prewarm(reused("true"), 4);
    auto& few = all.of("host CPU for each queued run", "1,000 queued");
    auto& many = all.of("host CPU for each queued run", "10,000 queued");
    const auto measure = [&](series& into, std::size_t count) {
        series unused;
        const auto before = std::clock();
        one.repeat(unused, reused("true"), count, count);
        into.milliseconds.push_back(1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC /
                                    static_cast<double>(count));
    };
    for (std::size_t round = 0; round < (rounds + 1) / 2; ++round) {
        measure(few, 1000);
        measure(many, 10'000);
        measure(few, 1000);
    }
    all.at_most("cost of a run, 10,000 queued against 1,000: difference, %",
                100 * std::abs((many.p50() / few.p50()) - 1), 20);
}

void measure_stall(report& all, std::size_t rounds) {
    subject one{on(engine_kind::docker_cli)};
    one.once(request::script("true"));
    auto& small = all.of("longest stall of the loop in a fresh run", "small host");
    auto& large = all.of("longest stall of the loop in a fresh run", "host with 2 GiB resident");
    const auto sample = [&](series& into) {
        for (int i = 0; i < 3; ++i) {
            into.milliseconds.push_back(longest_handler(one, request::script("true")));
        }
    };
    for (std::size_t round = 0; round < rounds; ++round) {
        sample(small);
        const std::vector<char> ballast(2UL << 30U, 1);
        if (status_kib("VmRSS:") * 1024 < static_cast<double>(ballast.size()) || ballast[round] != 1) {
            throw std::runtime_error{"the ballast is not resident"};
        }
        sample(large);
    }
    all.at_most("starting docker with 2 GiB resident: stall / a small host's", large.p50() / small.p50(), 2);
}

void measure_fairness(report& all, std::size_t rounds) {
    std::size_t admitted_since = 0;
    std::size_t worst = 0;
    auto settings = on(engine_kind::docker_api);
    settings.admission.max_running = 4;
    settings.admission.scheduler = schedulers::fair_share();
    settings.observer = [&](const run_event& news) {
        admitted_since += news.type == run_event::kind::admitted ? 1U : 0U;
        if (news.tenant == "quiet" && news.type == run_event::kind::submitted) {
            admitted_since = 0;
        } else if (news.tenant == "quiet" && news.type == run_event::kind::admitted) {
            worst = std::max(worst, admitted_since);
        }
    };
    subject one{settings};
    const auto quiet = reused("true").tenant("quiet");
    one.once(quiet);
    auto& latency = all.of("a quiet tenant's run during a flood", "fair_share");
    std::size_t done = 0;
    bool pending = false;
    const auto on_flood_result = [&](error_code, const result& outcome) {
        require_success(outcome);
        if (++done % 50 == 0 && !std::exchange(pending, true)) {
            one.runner.async_run(quiet, [&, start = clock::now()](error_code, const result& its) {
                require_success(its);
                latency.milliseconds.push_back(milliseconds_since(start));
                pending = false;
            });
        }
    };
    for (std::size_t i = 0; i < std::min(500 * rounds, settings.admission.max_queued); ++i) {
        one.runner.async_run(reused("true").tenant("flood"), on_flood_result);
    }
    one.drive();
    all.at_most("another tenant's place among the next admitted, at worst", static_cast<double>(worst), 2);
}

void measure_timer_lag(report& all, std::size_t rounds) {
    subject one{on(engine_kind::docker_cli)};
    one.prewarm(reused("true"), 8);
    const auto under = [&](const std::string& load, const request& asked, std::size_t count) {
        auto& lag = all.of("lateness of a 1 ms timer", load);
        series runs;
        asio::steady_timer timer{one.context};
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
        one.repeat(runs, asked, count, 8);
    };
    under("8 commands sleeping", reused("sleep 1"), 8);
    under("reuse, 8 at once", reused("true"), 400 * rounds);
    under("fresh, docker-cli, 8 at once", request::script("true"), 8 * rounds);
}

} // namespace bench
