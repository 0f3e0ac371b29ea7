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
        const auto done = run(fresh(ignores_signals).workspace(work.path()).isolation(mode).timeout(1s));
        CHECK_FALSE(done->code);
        CHECK(done->status == status::timed_out);
        CHECK(done->out.data == "before\n");
        CHECK(done->duration >= 1s);
        check_stopped(*this, work);
        if (mode == isolation::fresh) {
            settle();
            CHECK(own_containers() == "");
        }
    }
}

TEST_CASE_FIXTURE(rig, "an endless flood times out too, and a reused container survives that") {
    for (const auto mode : both_modes) {
        const auto done = run(reused("yes & yes >&2").isolation(mode).timeout(700ms).output_limit(1000));
        CHECK(done->status == status::timed_out);
        CHECK(done->out.truncated());
        CHECK(done->err.data.size() == 1000);
    }
    run_stdout(reused("true"));
    CHECK(runner.stats().containers_started == 2);
}

TEST_CASE("the timeout does not count the container's start") {
    auto settings = test_options();
    settings.admission.max_running = 1;
    rig test_rig{settings};
    const auto earlier_run = test_rig.begin(fresh("sleep 1.5"));
    CHECK(test_rig.run_stdout(fresh("echo in time").timeout(1s)) == "in time\n");
}

TEST_CASE_FIXTURE(rig, "a grace period sends SIGTERM first") {
    const auto handles_term =
        run(reused("trap 'echo bye; exit 0' TERM; sleep 600 & wait").timeout(1s).termination_grace(1min));
    CHECK(handles_term->status == status::timed_out);
    CHECK(handles_term->out.data == "bye\n");
    const auto child = run(reused(R"((trap 'sleep 0.5; echo tidied; exit' TERM; sleep 600 & wait); echo no)")
                               .timeout(1s)
                               .termination_grace(1min));
    CHECK(child->out.data == "tidied\n");
    const auto ignores_term = run(fresh("trap '' TERM; sleep 600").timeout(1s).termination_grace(300ms));
    CHECK(ignores_term->signal == 9);
    CHECK(ignores_term->duration >= 1300ms);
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
    const folder work;
    const auto done = begin(reused("echo partial; sleep 0.2; touch up; sleep 600").workspace(work.path()));
    until_exists(work / "up");
    output_of("docker pause " + own_containers());
    done->cancel();
    CHECK(finish(done)->status == status::cancelled);
    CHECK(done->out.data == "partial\n");
    CHECK(own_containers() == "");
}
