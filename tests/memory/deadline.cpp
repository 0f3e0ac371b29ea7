// One deadline over every wait, a result's account of its time, and the graceful shutdown.

#include "memory/simulation.hpp"

using namespace testing;

namespace {

void check_ended_by_deadline(const shared_completion<result>& done, clock::duration after) {
    CHECK_FALSE(done->code);
    CHECK(done->value.status == status::timed_out);
    CHECK(done->value.limit_hit == limit_kind::deadline);
    CHECK(done->elapsed == after);
}

options with_one_container() {
    auto config = without_spares();
    config.pool.max_containers = 1;
    return config;
}

} // namespace

TEST_CASE("a deadline ends the wait for a busy pool, and the result shows that wait") {
    memory_rig one{with_one_container()};
    one.begin_run(reuse_run("sleep:5000"));
    const auto patient = one.begin_run(reuse_run("sleep:100").queue_timeout(200ms).timeout(1s));
    const auto done = one.run(reuse_run("say:late").deadline(1200ms));
    check_ended_by_deadline(done, 1200ms);
    CHECK(done->value.times.container == 1200ms);
    CHECK_FALSE(done->value.exit_code);
    CHECK(one.finish(patient)->value.times.container == 5s);
    CHECK(one.take_history().find("say:late") == std::string::npos);
}

TEST_CASE_FIXTURE(memory_rig, "a deadline ends a run in whichever step is slow") {
    for (const auto slow : {step::probe, step::start, step::hello}) {
        engine->choose_delay = [slow](step which) { return which == slow ? 3000ms : 0ms; };
        check_ended_by_deadline(run(fresh_run("say:1").deadline(1s)), 1s);
        run_for(1h);
    }
}

TEST_CASE("the timeout counts neither the wait in the queue nor the container's start") {
    auto config = without_spares();
    config.admission.max_running = 1;
    memory_rig one{config};
    one.engine->choose_delay = [](step which) { return which == step::start || which == step::hello ? 3000ms : 0ms; };
    const auto in_time = one.begin_run(fresh_run("sleep:999").timeout(1s));
    const auto late = one.run(fresh_run("sleep:5000").timeout(1s));
    CHECK(in_time->value.succeeded());
    CHECK(in_time->elapsed == 6999ms);
    CHECK(late->value.limit_hit == limit_kind::wall_time);
    CHECK(late->elapsed == 6999ms + 7s);
}

TEST_CASE("a deadline ends the wait in the queue, and for a persistent shell") {
    auto config = without_spares();
    config.admission.max_running = 1;
    memory_rig one{config};
    auto opened = one.get<sandbox>(one.runner.async_open(fresh_run("").deadline(2s)));
    auto& box = opened->value;
    const auto queued = one.run(fresh_run("").deadline(1s));
    check_ended_by_deadline(queued, 1s);
    CHECK(queued->value.queued == 1s);

    const auto busy =
        memory_rig::begin<result>(box.async_run(fresh_run("sleep:5000").shell("s").deadline(std::nullopt)));
    check_ended_by_deadline(one.get<result>(box.async_run(fresh_run("").shell("s"))), 2s);
    CHECK(one.finish(busy)->value.succeeded());
}

TEST_CASE_FIXTURE(memory_rig, "a deadline stops a command with no grace, and keeps its output") {
    const auto done = run(reuse_run("say:early sleep:9000").termination_grace(5s).deadline(1s));
    check_ended_by_deadline(done, 1s);
    CHECK(done->value.out.data == "early");
    CHECK(run(reuse_run("sleep:9000").timeout(1s).deadline(2s))->value.limit_hit == limit_kind::wall_time);
    CHECK(run(reuse_run("sleep:900").deadline(1s))->value.succeeded());
    CHECK(run(reuse_run("").deadline(0s))->code == errc::invalid_request);
    CHECK(run(reuse_run("").deadline(std::chrono::milliseconds::max()))->value.succeeded());
}

TEST_CASE_FIXTURE(memory_rig, "a deadline that cuts a collect off is no success") {
    engine->choose_delay = [](step which) { return which == step::job_start ? 400ms : 0ms; };
    const auto done = run(reuse_run("file:a file:b").collect("a").collect("b").deadline(1s));
    CHECK(done->value.limit_hit == limit_kind::deadline);
    CHECK_FALSE(done->value.succeeded());
    CHECK(done->value.files.size() == 1);
    CHECK(done->value.warnings.at(0).path == "b");
}

TEST_CASE_FIXTURE(memory_rig, "a cancellation that comes before the deadline stays a cancellation") {
    engine->choose_delay = [](step which) { return which == step::stop ? 800ms : 0ms; };
    const auto done = begin_run(reuse_run("sleep:9000").deadline(1s));
    run_for(500ms);
    done->cancellation.emit(asio::cancellation_type::terminal);
    CHECK(finish(done)->value.status == status::cancelled);
    CHECK(done->code == asio::error::operation_aborted);
    CHECK(done->value.error == "");
}

TEST_CASE_FIXTURE(memory_rig, "the phases of a run add up to its total") {
    engine->choose_delay = [](step which) {
        if (which == step::start) {
            return 300ms;
        }
        return which == step::job_start ? 7ms : 0ms;
    };
    // These files do not fit one job.
    const std::string large(3UL << 19U, 'x');
    const auto done = run(reuse_run("sleep:50").file("a", "").file("b", large).file("c", large).collect("a"));
    const auto& times = done->value.times;
    CHECK(times.container == 300ms);
    CHECK(times.files_in == 14ms);
    CHECK(times.command == 57ms);
    CHECK(times.files_out == 7ms);
    CHECK(times.total == 378ms);
    CHECK(times.total == done->elapsed);
}

TEST_CASE_FIXTURE(memory_rig, "a graceful shutdown lets an open sandbox go on, and cancels the rest at its limit") {
    auto opened = get<sandbox>(runner.async_open(fresh_run("")));
    auto unopened = runner.make_sandbox(fresh_run(""));
    const auto brief = begin_run(fresh_run("sleep:2000"));
    const auto endless = begin_run(fresh_run("sleep:20000"));
    run_for(1ms);
    std::optional<clock::time_point> ended;
    const auto began = clock::now();
    runner.async_shutdown_within(10s, [&](error_code error) {
        CHECK_FALSE(error);
        ended = clock::now();
    });
    run_for(1s);
    CHECK(run(fresh_run(""))->code == errc::shut_down);
    CHECK(get<result>(unopened.async_run(fresh_run("")))->code == errc::shut_down);
    for (int next_step = 0; next_step < 2; ++next_step) {
        CHECK(get<result>(opened->value.async_run(fresh_run("say:on")))->value.out.data == "on");
    }
    run_until([&] { return ended.has_value(); });
    CHECK(*ended - began == 10s);
    CHECK(brief->value.succeeded());
    CHECK(finish(endless)->code == asio::error::operation_aborted);
    CHECK_HAS(endless->value.error, "shutdown");
    CHECK(engine->containers.empty());
}

TEST_CASE_FIXTURE(memory_rig, "a graceful shutdown ends as soon as the last sandbox is closed") {
    auto opened = get<sandbox>(runner.async_open(fresh_run("")));
    bool ended = false;
    runner.async_shutdown_within(1h, [&](error_code) { ended = true; });
    run_for(1s);
    CHECK_FALSE(ended);
    get<sync_report>(opened->value.async_close());
    run_for(1ms);
    CHECK(ended);
}
