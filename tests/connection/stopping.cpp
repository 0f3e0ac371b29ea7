// Timeouts, cancellation and lost containers.

#include "testing/rig.hpp"

using namespace testing;

namespace {

constexpr std::array both_modes{isolation::fresh, isolation::reuse};

/// Ignores every signal that it can, in a session of its own too, and keeps a file growing.
constexpr const char* ignores_signals = R"(trap '' TERM INT HUP; echo before
    setsid bash -c 'while :; do echo >>beat; sleep 0.01; done' & sleep 600)";

void check_stopped(rig& test_rig, const folder& work) {
    const auto at_result = work.read("beat");
    CHECK_FALSE(at_result.empty());
    test_rig.run_for(200ms);
    CHECK(work.read("beat") == at_result);
}

} // namespace

TEST_CASE_FIXTURE(rig, "a timeout keeps the output, and its result comes after the work has stopped") {
    for (const auto mode : both_modes) {
        const folder work;
        outcome_ptr done;
        with_enough_time(1s, [&](auto limit) {
            done = run(fresh(ignores_signals).workspace(work.path()).isolation(mode).timeout(limit));
            CHECK(done->duration >= limit);
            return !work.read("beat").empty();
        });
        CHECK_FALSE(done->code);
        CHECK(done->status == status::timed_out);
        CHECK(done->out.data == "before\n");
        check_stopped(*this, work);
        if (mode == isolation::fresh) {
            settle();
            CHECK(own_containers() == "");
        }
    }
}

TEST_CASE_FIXTURE(one_container_rig, "an endless flood times out too, and a reused container survives that") {
    std::uint64_t fresh_runs = 0;
    for (const auto mode : both_modes) {
        with_enough_time(700ms, [&](auto limit) {
            const auto done = run(reused("yes & yes >&2").isolation(mode).timeout(limit).output_limit(1000));
            CHECK(done->status == status::timed_out);
            fresh_runs += mode == isolation::fresh ? 1 : 0;
            return done->out.truncated() && done->err.data.size() == 1000;
        });
    }
    run_stdout(reused("true"));
    CHECK(runner.stats().containers_started == fresh_runs + 1);
}

TEST_CASE_FIXTURE(rig, "a grace period sends SIGTERM first") {
    // Each script writes to stderr once its trap is set.
    const auto time_out = [&](request req, std::chrono::milliseconds grace) {
        outcome_ptr done;
        with_enough_time(1s, [&](auto limit) {
            done = run(req.timeout(limit).termination_grace(grace));
            return done->err.data.starts_with("set");
        });
        return std::pair{done, req.values().timeout};
    };
    const auto handles_term =
        time_out(reused("trap 'echo bye; exit 0' TERM; echo set >&2; sleep 600 & wait"), 1min).first;
    CHECK(handles_term->status == status::timed_out);
    CHECK(handles_term->out.data == "bye\n");
    const auto child =
        time_out(reused("(trap 'sleep 0.5; echo tidied; exit' TERM; echo set >&2; sleep 600 & wait); echo no"), 1min)
            .first;
    CHECK(child->out.data == "tidied\n");
    const auto [ignores_term, timeout] = time_out(fresh("trap '' TERM; echo set >&2; sleep 600"), 300ms);
    CHECK(ignores_term->signal == 9);
    CHECK(ignores_term->duration >= timeout + 300ms);
}

TEST_CASE_FIXTURE(rig, "stopping at the output limit is a setting") {
    const auto done = run(reused("yes").output_limit(100, overflow::stop));
    CHECK(done->status == status::signaled);
    CHECK_HAS(done->warning, "output passed the limit");
    CHECK(run_stdout(reused("printf 1234; sleep 0.1").output_limit(4, overflow::stop)) == "1234");
}

TEST_CASE_FIXTURE(rig, "cancellation stops the work and keeps the output") {
    for (const auto mode : both_modes) {
        const folder work;
        const auto done = begin(fresh(ignores_signals).workspace(work.path()).isolation(mode));
        until([&] { return !work.read("beat").empty(); });
        done->cancel(asio::cancellation_type::total);
        run_for(100ms);
        CHECK(done->completions == 0);
        done->cancel(mode == isolation::fresh ? asio::cancellation_type::terminal : asio::cancellation_type::partial);
        CHECK(finish(done)->code == asio::error::operation_aborted);
        CHECK(done->status == status::cancelled);
        CHECK(done->out.data == "before\n");
        check_stopped(*this, work);
    }
}

TEST_CASE_FIXTURE(rig, "a start that meets its deadline at any point leaves no container") {
    for (const auto allowed : {3ms, 8ms, 15ms, 25ms, 40ms, 60ms}) {
        auto settings = test_options();
        settings.start_timeout = allowed;
        rig short_deadline_rig{settings};
        const auto done = short_deadline_rig.run(fresh("true"));
        const bool started_in_time = short_deadline_rig.runner.stats().containers_started > 0;
        CHECK_MESSAGE(done->code == (started_in_time ? error_code{} : errc::start_timeout), done->error);
        CHECK(done->succeeded() == started_in_time);
    }
    run_for(500ms);
}

TEST_CASE_FIXTURE(rig, "a frozen guest is killed through the engine") {
    auto command = get<running_command>(runner.async_start(reused("echo partial; sleep 600"))).take_value();
    CHECK(get<chunk>(command.async_read()).data == "partial\n");
    output_of("pause_container " + own_containers());
    command.cancel();
    const auto done = finish(begin_deferred(command.async_wait()));
    CHECK(done->status == status::cancelled);
    CHECK(done->out.data == "partial\n");
    CHECK(own_containers() == "");
}
