// Many runs at once, with seeded delays, faults and cancellations. A failure names its seed, and repeats with it.

#include "memory/simulation.hpp"

#include <random>

using namespace testing;

namespace {

struct submitted_run {
    std::string nonce;
    bool collects = false;
    bool outlasts_timeout = false;
    shared_completion<result> done;
};

class schedule : public memory_rig {
public:
    explicit schedule(unsigned seed) : memory_rig(small_pool()), random_(seed) {
        // A failed first probe would fail most of the runs before they reach a container. Later probes may fail.
        get<engine_info>(runner.async_probe());
        const unsigned fault_rate = std::array{0U, 3U, 15U}.at(seed % 3);
        engine->choose_fault = [this, fault_rate](step) {
            return below(100) < fault_rate ? static_cast<fault>(1 + below(3)) : fault::none;
        };
        engine->choose_delay = [this](step) { return std::chrono::milliseconds{below(2) * below(40)}; };
        has_faults_ = fault_rate > 0;
    }

    /// Returns the engine's history.
    std::string play() {
        auto test_sandbox = runner.make_sandbox(fresh_run(""));
        for (int count = 0; count < 30; ++count) {
            submit(test_sandbox);
            pause();
            if (below(5) == 0) {
                runs_.at(below(static_cast<unsigned>(runs_.size())))
                    .done->cancellation.emit(asio::cancellation_type::terminal);
            }
        }
        if (below(4) == 0) {
            test_sandbox = {};
        }
        // A shutdown gives up on a removal that fails, so it is tried only where none does.
        if (!has_faults_ && below(2) == 0) {
            CHECK_FALSE(shut_down(below(2) == 0 ? shutdown_mode::drain : shutdown_mode::cancel));
        }
        run_until([this] { return check_completed_runs(); });
        return take_history();
    }

    /// Adds each run's error code, or its status if it has none.
    void add_endings_to(std::set<std::string>& endings) const {
        for (const auto& submitted : runs_) {
            const auto code = submitted.done->code;
            endings.emplace(code.category() == error_category() ? to_string(static_cast<errc>(code.value()))
                                                                : to_string(submitted.done->value.status));
        }
    }

private:
    static options small_pool() {
        options config;
        config.admission.max_running = 4;
        config.admission.max_queued = 12;
        config.admission.queue_timeout = 5s;
        config.pool.max_containers = 5;
        config.pool.max_starting = 2;
        config.start_timeout = 5s;
        config.stop_timeout = 3s;
        return config;
    }

    unsigned below(unsigned limit) { return static_cast<unsigned>(random_() % limit); }

    void pause() {
        const auto end = after(std::chrono::milliseconds{below(100)});
        call_at(end, [] {});
        run_until([&] { return check_completed_runs(), clock::now() >= end; });
    }

    void submit(sandbox& test_sandbox) {
        auto& added = runs_.emplace_back();
        added.nonce = '<' + std::to_string(runs_.size()) + '>';
        added.outlasts_timeout = below(5) == 0;
        added.collects = below(3) == 0;
        const bool in_sandbox = below(4) == 0;
        // Outside the sandbox, `ls` would show a file of an earlier run.
        auto req = fresh_run((in_sandbox ? "say:" : "ls say:") + added.nonce + " file:" + added.nonce +
                             " sleep:" + std::to_string(added.outlasts_timeout ? 999'000 : below(50)))
                       .timeout(1s);
        if (added.collects) {
            req.collect(added.nonce);
        }
        if (in_sandbox) {
            added.done = begin<result>(test_sandbox.async_run(req.shell(below(2) == 0 ? "main" : "")));
        } else {
            added.done = begin_run(
                req.tenant(std::to_string(below(3))).isolation(below(3) == 0 ? isolation::fresh : isolation::reuse));
        }
    }

    /// Checks each run as soon as it has completed. Returns whether all have.
    bool check_completed_runs() {
        const auto current = runner.stats();
        if (current.running > 4 || current.containers.starting > 2) {
            FAIL("the runner is over its limits");
        }
        for (const auto& submitted : runs_) {
            if (submitted.done->count > 0 && checked_.insert(submitted.nonce).second) {
                check(submitted);
            }
        }
        return checked_.size() == runs_.size();
    }

    void check(const submitted_run& submitted) const {
        const auto& [outcome, code, count, elapsed, cancellation] = *submitted.done;
        const auto context_text =
            submitted.nonce + ' ' + std::string{to_string(outcome.status)} + ": " + outcome.error + outcome.warning;
        INFO(context_text);
        CHECK(submitted.nonce.starts_with(outcome.out.data));
        // The queue, two probes, the wait for a container, and then a stop and a removal for each of two jobs.
        CHECK(elapsed <= 5s + 10s + 8s + (1s + 5s) + (30s + 5s) + 2 * (10s + 4 * 3s));
        if (code != errc::stop_unconfirmed) {
            CHECK_FALSE(engine->is_running(submitted.nonce));
        }
        if (outcome.status == status::exited) {
            CHECK_FALSE(submitted.outlasts_timeout);
            CHECK(outcome.out.data == submitted.nonce);
        }
        if (outcome.status == status::exited && submitted.collects && outcome.warning.empty()) {
            CHECK(outcome.files.at(submitted.nonce) == submitted.nonce);
        }
        if (!has_faults_) {
            const std::set<error_code> without_a_fault{
                {}, asio::error::operation_aborted, errc::queue_full, errc::shut_down, errc::sandbox_closed};
            CHECK(without_a_fault.contains(code));
            CHECK((outcome.status != status::timed_out || submitted.outlasts_timeout));
        }
    }

    std::mt19937 random_;
    bool has_faults_ = false;
    std::vector<submitted_run> runs_;
    std::set<std::string> checked_;
};

} // namespace

TEST_CASE("on any schedule each run completes once, in time, with its own output, and nothing is left") {
    std::set<std::string> endings;
    for (unsigned seed = 0; seed < 150; ++seed) {
        CAPTURE(seed);
        schedule test{seed};
        test.play();
        test.add_endings_to(endings);
    }
    // The schedules are worth little unless they reach every way in which a run can end.
    CHECK(join(endings) == "cancelled, container_lost, engine_unavailable, exited, queue_full, queue_timeout, "
                           "sandbox_closed, sandbox_lost, start_failed, start_timeout, stop_unconfirmed, timed_out");
}

TEST_CASE("a seed repeats its schedule") {
    const auto play = [](unsigned seed) { return schedule{seed}.play(); };
    const auto first = play(5);
    CHECK(play(5) == first);
    CHECK(play(8) != first);
}
