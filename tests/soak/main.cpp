// Many mixed runs on one runner. It prints what the process holds over time, and fails for a wrong result, a leak, or,
// in a long soak, memory that grows.

#include "engine/child_process.hpp"
#include "engine/owner.hpp"
#include "trial.hpp"

#include <cofferdam/runner.hpp>

#include <CLI/CLI.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <mutex>
#include <numeric>
#include <thread>

#include <unistd.h>

namespace {

using namespace cofferdam;
namespace fs = std::filesystem;

struct plan {
    std::size_t runs = 100'000;
    std::size_t tenants = 16;
    std::size_t at_once = 12;
    std::size_t threads = 4;
    std::uint64_t seed = 1;
    unsigned seconds = 3600;
    std::string engine = "docker-api";
};

constexpr std::size_t samples = 20;
/// A shorter soak is still warming up.
constexpr std::size_t long_soak = 50'000;
constexpr double most_growth = 1.1;

long resident_kib() {
    long pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages >> pages;
    return pages * ::sysconf(_SC_PAGESIZE) / 1024;
}

long descriptors() {
    return std::distance(fs::directory_iterator{"/proc/self/fd"}, {});
}

long children() {
    long count = 0;
    for (const auto& thread : fs::directory_iterator{"/proc/self/task"}) {
        std::ifstream list{thread.path() / "children"};
        count += std::distance(std::istream_iterator<int>{list}, {});
    }
    return count;
}

/// By the engine's account.
long containers() {
    asio::io_context context;
    program list;
    list.argv = {"docker", "ps", "--all", "--quiet", "--filter=label=cofferdam.owner=" + this_owner()};
    long count = 0;
    asio::co_spawn(context, run_program(list, after(std::chrono::minutes{1})),
                   [&](const std::exception_ptr& thrown, const std::string& ids) {
                       if (thrown) {
                           std::rethrow_exception(thrown);
                       }
                       count = std::ranges::count(ids, '\n');
                   });
    context.run();
    return count;
}

class session {
public:
    explicit session(const plan& chosen) : plan_(chosen), random_(chosen.seed) {}

    void run() {
        for (std::size_t i = 0; i < plan_.at_once; ++i) {
            begin_next();
        }
        {
            std::vector<std::jthread> threads(plan_.threads);
            std::ranges::generate(threads, [this] { return std::jthread{[this] { context_.run(); }}; });
        }
        bool shut_down = false;
        runner_.async_shutdown(shutdown_mode::drain, [&](error_code error) { shut_down = !error; });
        context_.restart();
        context_.run();
        wrong += shut_down ? 0U : 1U;
        wrong += plan_.runs - std::min(ended_, plan_.runs);
    }

    std::size_t wrong = 0;
    std::map<std::string_view, std::size_t> kinds;
    std::vector<long> memory;

private:
    struct flight {
        flight(const executor& strand, soak::trial drawn) : trial(std::move(drawn)), timer(strand) {}

        soak::trial trial;
        asio::steady_timer timer;
        asio::cancellation_signal cancellation;
        int completions = 0;
    };

    static options options_for(const plan& chosen) {
        options settings;
        settings.engine = chosen.engine == "docker-api" ? engine_kind::docker_api : engine_kind::docker_cli;
        settings.admission.max_running = chosen.at_once;
        settings.pool.max_containers = chosen.tenants * chosen.at_once;
        // So that containers come and go all the time.
        settings.pool.lifetime = std::chrono::minutes{1};
        return settings;
    }

    void begin_next() {
        const std::lock_guard lock{mutex_};
        if (begun_ == plan_.runs) {
            return;
        }
        ++begun_;
        const executor strand = asio::make_strand(context_);
        const auto one = std::make_shared<flight>(strand, soak::trial{random_, plan_.tenants});
        asio::post(strand, [this, one] { fly(one); });
    }

    void fly(const std::shared_ptr<flight>& one) {
        auto on_result = [this, one](error_code error, const result& got) {
            record(one->trial, ++one->completions > 1 ? "a second completion" : one->trial.fault_in(error, got));
            begin_next();
        };
        runner_.async_run(one->trial.request(),
                          asio::bind_executor(one->timer.get_executor(),
                                              asio::bind_cancellation_slot(one->cancellation.slot(), on_result)));
        if (const auto patience = one->trial.patience()) {
            one->timer.expires_after(*patience);
            one->timer.async_wait([one](error_code) { one->cancellation.emit(asio::cancellation_type::terminal); });
        }
    }

    void record(const soak::trial& one, const std::string& fault) {
        const std::lock_guard lock{mutex_};
        ++kinds[one.name()];
        if (!fault.empty() && ++wrong <= 20) {
            std::cerr << "wrong: " << fault << '\n';
        }
        if (++ended_ % (plan_.runs / samples) == 0) {
            memory.push_back(resident_kib());
            std::cout << "| " << ended_ << " | " << (clock::now() - start_) / std::chrono::seconds{1} << " | " << wrong
                      << " | " << memory.back() << " | " << descriptors() << " | " << runner_.stats().containers.total()
                      << " |\n"
                      << std::flush;
        }
    }

    plan plan_;
    asio::io_context context_;
    runner runner_{context_.get_executor(), policy::allow_all(), options_for(plan_)};
    clock::time_point start_ = clock::now();
    std::mutex mutex_;
    std::mt19937_64 random_;
    std::size_t begun_ = 0;
    std::size_t ended_ = 0;
};

double mean_of_quarter(const std::vector<long>& all, long quarter) {
    const auto size = std::ssize(all) / 4;
    const auto first = all.begin() + (quarter * size);
    return std::accumulate(first, first + size, 0.0) / static_cast<double>(size);
}

int soak_test(const plan& chosen) {
    ::alarm(chosen.seconds);
    std::cout << "| Runs | Seconds | Wrong | Resident KiB | Descriptors | Containers |\n|--:|--:|--:|--:|--:|--:|\n";
    const auto before = descriptors();
    auto one = std::make_unique<session>(chosen);
    one->run();
    const auto wrong = one->wrong;
    const auto growth = mean_of_quarter(one->memory, 3) / mean_of_quarter(one->memory, 1);
    std::cout << '\n';
    for (const auto& [name, count] : one->kinds) {
        std::cout << "- " << name << ": " << count << '\n';
    }
    one.reset();
    const std::array leaks{descriptors() - before, children(), containers()};
    std::cout << "\nWrong results: " << wrong << ". Leaked descriptors: " << leaks[0] << "; processes: " << leaks[1]
              << "; containers: " << leaks[2] << ". Memory, last quarter / second: " << growth << ".\n";
    return wrong == 0 && leaks == std::array{0L, 0L, 0L} && (chosen.runs < long_soak || growth <= most_growth) ? 0 : 1;
}

} // namespace

int main(int argc, char** argv) {
    plan chosen;
    CLI::App program{"Runs mixed commands on one runner, and reports wrong results, leaks, memory and descriptors."};
    program.option_defaults()->always_capture_default();
    program.add_option("--runs", chosen.runs)->check(CLI::Range(100, 100'000'000));
    program.add_option("--tenants", chosen.tenants)->check(CLI::Range(1, 100));
    program.add_option("--at-once", chosen.at_once)->check(CLI::Range(1, 100));
    program.add_option("--threads", chosen.threads)->check(CLI::Range(1, 64));
    program.add_option("--seed", chosen.seed);
    program.add_option("--seconds", chosen.seconds, "It is ended after these")->check(CLI::PositiveNumber);
    program.add_option("--engine", chosen.engine)->check(CLI::IsMember({"docker-api", "docker-cli"}));
    CLI11_PARSE(program, argc, argv);
    try {
        return soak_test(chosen);
    } catch (const std::exception& thrown) {
        std::cerr << "soak: " << thrown.what() << '\n';
        return 1;
    }
}
