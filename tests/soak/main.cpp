// Many mixed runs on one runner. It prints what the process holds over time, and fails for a wrong result, a leak, or,
// in a long soak, memory that grows.

#include "base/text.hpp"
#include "engine/child_process.hpp"
#include "engine/oci/catalogue.hpp"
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

const std::map<std::string, engine_kind> engines{
    {"docker-api", engine_kind::docker_api}, {"docker-cli", engine_kind::docker_cli}, {"oci", engine_kind::oci}};

struct soak_options {
    std::size_t runs = 100'000;
    std::size_t tenants = 16;
    std::size_t at_once = 12;
    std::size_t threads = 4;
    std::uint64_t seed = 1;
    unsigned seconds = 3600;
    std::string engine = "docker-api";
    std::string isolation = "reuse";
};

constexpr std::size_t samples = 20;
/// A shorter soak is still warming up.
constexpr std::size_t long_soak = 50'000;
constexpr double max_growth = 1.1;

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

/// Counts this process's folders in the oci engine's store. Each is deleted after its container's mounts and cgroups.
long oci_containers() {
    const layer_store::store store{oci::image_store_path({})};
    return std::ranges::count_if(layer_store::names_in(store / "work"), [&](const std::string& name) {
        return contains(layer_store::read_if_present(store / ("work/" + name + "/config.json")).value_or(""),
                        this_owner());
    });
}

long docker_containers() {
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
    explicit session(const soak_options& config) : config_(config), random_(config.seed) {}

    void run() {
        for (std::size_t i = 0; i < config_.at_once; ++i) {
            begin_next();
        }
        {
            std::vector<std::jthread> threads(config_.threads);
            std::ranges::generate(threads, [this] { return std::jthread{[this] { context_.run(); }}; });
        }
        bool shut_down = false;
        runner_.async_shutdown(shutdown_mode::drain, [&](error_code error) { shut_down = !error; });
        context_.restart();
        context_.run();
        wrong += shut_down ? 0U : 1U;
        wrong += config_.runs - std::min(ended_, config_.runs);
    }

    std::size_t wrong = 0;
    std::map<std::string_view, std::size_t> kinds;
    std::vector<long> memory;

private:
    struct active_run {
        active_run(const executor& strand, soak::trial next_trial) : trial(std::move(next_trial)), timer(strand) {}

        soak::trial trial;
        asio::steady_timer timer;
        asio::cancellation_signal cancellation;
        int completions = 0;
    };

    static options options_for(const soak_options& config) {
        options settings;
        settings.engine = engines.at(config.engine);
        settings.admission.max_running = config.at_once;
        settings.pool.max_containers = std::clamp<std::size_t>(config.tenants, 2, 16) * config.at_once;
        // So that containers come and go all the time.
        settings.pool.lifetime = std::chrono::minutes{1};
        return settings;
    }

    void begin_next() {
        const std::lock_guard lock{mutex_};
        if (begun_ == config_.runs) {
            return;
        }
        ++begun_;
        const auto mode = config_.isolation == "clean" ? isolation::clean : isolation::reuse;
        const executor strand = asio::make_strand(context_);
        const auto active = std::make_shared<active_run>(strand, soak::trial{random_, config_.tenants, mode});
        asio::post(strand, [this, active] { start_run(active); });
    }

    void start_run(const std::shared_ptr<active_run>& active) {
        auto on_result = [this, active](error_code error, const result& actual) {
            record(active->trial,
                   ++active->completions > 1 ? "a second completion" : active->trial.fault_in(error, actual));
            begin_next();
        };
        runner_.async_run(active->trial.request(),
                          asio::bind_executor(active->timer.get_executor(),
                                              asio::bind_cancellation_slot(active->cancellation.slot(), on_result)));
        if (const auto cancel_after = active->trial.cancel_after()) {
            active->timer.expires_after(*cancel_after);
            active->timer.async_wait(
                [active](error_code) { active->cancellation.emit(asio::cancellation_type::terminal); });
        }
    }

    void record(const soak::trial& ended_trial, const std::string& fault) {
        const std::lock_guard lock{mutex_};
        ++kinds[ended_trial.name()];
        if (!fault.empty() && ++wrong <= 20) {
            std::cerr << "wrong: " << fault << '\n';
        }
        if (++ended_ % (config_.runs / samples) == 0) {
            memory.push_back(resident_kib());
            std::cout << "| " << ended_ << " | " << (clock::now() - start_) / std::chrono::seconds{1} << " | " << wrong
                      << " | " << memory.back() << " | " << descriptors() << " | " << runner_.stats().containers.total()
                      << " |\n"
                      << std::flush;
        }
    }

    soak_options config_;
    asio::io_context context_;
    runner runner_{context_.get_executor(), policy::allow_all(), options_for(config_)};
    clock::time_point start_ = clock::now();
    std::mutex mutex_;
    std::mt19937_64 random_;
    std::size_t begun_ = 0;
    std::size_t ended_ = 0;
};

double mean_of_quarter(const std::vector<long>& values, long quarter) {
    const auto size = std::ssize(values) / 4;
    const auto first = values.begin() + (quarter * size);
    return std::accumulate(first, first + size, 0.0) / static_cast<double>(size);
}

int soak_test(const soak_options& config) {
    ::alarm(config.seconds);
    std::cout << "| Runs | Seconds | Wrong | Resident KiB | Descriptors | Containers |\n|--:|--:|--:|--:|--:|--:|\n";
    const auto before = descriptors();
    auto soak_session = std::make_unique<session>(config);
    soak_session->run();
    const auto wrong = soak_session->wrong;
    const auto growth = mean_of_quarter(soak_session->memory, 3) / mean_of_quarter(soak_session->memory, 1);
    std::cout << '\n';
    for (const auto& [name, count] : soak_session->kinds) {
        std::cout << "- " << name << ": " << count << '\n';
    }
    soak_session.reset();
    const std::array leaks{descriptors() - before, children(),
                           config.engine == "oci" ? oci_containers() : docker_containers()};
    std::cout << "\nWrong results: " << wrong << ". Leaked descriptors: " << leaks[0] << "; processes: " << leaks[1]
              << "; containers: " << leaks[2] << ". Memory, last quarter / second: " << growth << ".\n";
    return wrong == 0 && leaks == std::array{0L, 0L, 0L} && (config.runs < long_soak || growth <= max_growth) ? 0 : 1;
}

} // namespace

int main(int argc, char** argv) {
    soak_options config;
    CLI::App program{"Runs mixed commands on one runner, and reports wrong results, leaks, memory and descriptors."};
    program.option_defaults()->always_capture_default();
    program.add_option("--runs", config.runs)->check(CLI::Range(100, 100'000'000));
    program.add_option("--tenants", config.tenants)->check(CLI::PositiveNumber);
    program.add_option("--isolation", config.isolation)->check(CLI::IsMember({"reuse", "clean"}));
    program.add_option("--at-once", config.at_once)->check(CLI::Range(1, 100));
    program.add_option("--threads", config.threads)->check(CLI::Range(1, 64));
    program.add_option("--seed", config.seed);
    program.add_option("--seconds", config.seconds, "It is ended after these")->check(CLI::PositiveNumber);
    program.add_option("--engine", config.engine)->check(CLI::IsMember(engines));
    CLI11_PARSE(program, argc, argv);
    try {
        return soak_test(config);
    } catch (const std::exception& thrown) {
        std::cerr << "soak: " << thrown.what() << '\n';
        return 1;
    }
}
