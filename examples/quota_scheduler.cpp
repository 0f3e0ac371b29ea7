// Implements a scheduler that gives each tenant a token bucket for its runs, and a quota of CPU time.

#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

#include <algorithm>
#include <iostream>
#include <map>

namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// A token bucket that may go into debt. It is stored as the time at which it will be full again.
class bucket {
public:
    /// It holds `burst` units, and gains one in every `interval`.
    bucket(double burst, steady_clock::duration interval) : burst_(burst), interval_(interval) {}

    void take(double units) { full_at_ = std::max(full_at_, steady_clock::now()) + time_for(units); }
    [[nodiscard]] steady_clock::time_point time_to_hold(double units) const {
        return full_at_ - time_for(burst_ - units);
    }

private:
    [[nodiscard]] steady_clock::duration time_for(double units) const {
        return std::chrono::duration_cast<steady_clock::duration>(units * interval_);
    }

    double burst_;
    steady_clock::duration interval_;
    steady_clock::time_point full_at_ = steady_clock::now();
};

/// It looks at every tenant for each run, and forgets none, which suits up to a few thousand.
class quota_scheduler final : public cofferdam::scheduler {
public:
    void enqueue(const cofferdam::ticket& run) noexcept override { tenant_of(run).queued.emplace(run.id, &run); }

    const cofferdam::ticket* next() noexcept override {
        const auto* first = first_ready();
        return first != nullptr && first->ready_at() <= steady_clock::now() ? first->queued.begin()->second : nullptr;
    }

    steady_clock::time_point next_wake_time() noexcept override {
        const auto* first = first_ready();
        return first != nullptr ? first->ready_at() : steady_clock::time_point::max();
    }

    void dequeue(const cofferdam::ticket& run, bool admitted) noexcept override {
        tenant_of(run).queued.erase(run.id);
        tenant_of(run).runs.take(admitted ? 1 : 0);
    }

    /// The cost of a run is known only afterwards, so it delays the tenant's next one.
    void observe_result(const cofferdam::ticket& run, const cofferdam::result& outcome) noexcept override {
        tenant_of(run).cpu_seconds.take(std::chrono::duration<double>{outcome.cpu}.count());
    }

private:
    struct tenant {
        std::map<std::uint64_t, const cofferdam::ticket*> queued;
        bucket runs{2, 200ms};        ///< Two at once, and then five a second.
        bucket cpu_seconds{0.1, 20s}; ///< A twentieth of a CPU.

        [[nodiscard]] steady_clock::time_point ready_at() const {
            return std::max(runs.time_to_hold(1), cpu_seconds.time_to_hold(0));
        }
    };

    tenant& tenant_of(const cofferdam::ticket& run) { return tenants_[run.settings->tenant]; }

    [[nodiscard]] const tenant* first_ready() const {
        const tenant* first = nullptr;
        for (const auto& [name, candidate] : tenants_) {
            if (!candidate.queued.empty() && (first == nullptr || candidate.ready_at() < first->ready_at())) {
                first = &candidate;
            }
        }
        return first;
    }

    std::map<std::string, tenant> tenants_;
};

} // namespace

int main() {
    boost::asio::io_context context;
    cofferdam::options options;
    options.admission.max_running = 1;
    options.admission.scheduler = std::make_shared<quota_scheduler>();
    cofferdam::runner runner{context.get_executor(), cofferdam::policy::allow_all(), options};

    const auto submit = [&](const std::string& tenant, const std::string& script) {
        runner.async_run(
            cofferdam::request::script(script).tenant(tenant).cpu_time(300ms).isolation(cofferdam::isolation::clean),
            [tenant](cofferdam::error_code error, const cofferdam::result& result) {
                std::cout << tenant << ": " << (error ? result.error : to_string(result.status)) << '\n';
            });
    };
    // The first run uses up its tenant's CPU quota, so the second waits for four seconds. The other tenant goes ahead,
    // at its own rate.
    submit("greedy", "while :; do :; done");
    submit("greedy", "true");
    for (int i = 0; i < 4; ++i) {
        submit("modest", "true");
    }
    runner.async_shutdown([](cofferdam::error_code) {});
    context.run();
}
