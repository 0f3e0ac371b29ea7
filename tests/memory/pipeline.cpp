// The order of a run's steps, and what a fault at each of them gives.

#include "memory/simulation.hpp"

#include <system_error>

using namespace testing;

TEST_CASE_FIXTURE(memory_rig, "a reset goes with the command only if nothing is fetched after it") {
    stdout_of(reuse_run("say:1"));
    CHECK(take_history() == "c1 start, c1 run say:1, c1 reset after the job");

    const auto collected = run(reuse_run("file:out").file("in", "").collect("out"));
    CHECK(collected->value.files["out"] == "out");
    CHECK(take_history() == "c1 write in, c1 run file:out, c1 read out, c1 reset");
    CHECK(stdout_of(reuse_run("ls name")) == "c1");
}

TEST_CASE_FIXTURE(memory_rig, "a fresh container is removed and never reset") {
    CHECK(run(fresh_run("exit:3"))->value.exit_code == 3);
    CHECK(take_history() == "c1 start, c1 run exit:3, c1 remove");
}

TEST_CASE_FIXTURE(memory_rig, "a copied workspace is fetched after the files, however the command ends") {
    const folder work;
    auto req = fresh_run("file:out sleep:9000").workspace(work.path()).collect("out");
    std::string expected = "c1 start, c1 run file:out sleep:9000, c1 read out, c1 quiesce, c1 scan ., c1 remove";
    SUBCASE("by itself") {
        CHECK(run(req)->value.succeeded());
    }
    SUBCASE("at its timeout, with a guest that is slow to stop it") {
        engine->choose_delay = [](step which) { return which == step::stop ? 5000ms : 0ms; };
        CHECK(run(req.timeout(1s))->value.status == status::timed_out);
    }
    SUBCASE("by a cancelling shutdown, which skips the files") {
        const auto done = begin_run(req);
        run_for(1s);
        CHECK_FALSE(shut_down(shutdown_mode::cancel));
        CHECK(finish(done)->value.status == status::cancelled);
        expected = "c1 start, c1 run file:out sleep:9000, c1 quiesce, c1 scan ., c1 remove";
    }
    CHECK(take_history() == expected);
}

TEST_CASE_FIXTURE(memory_rig, "the timeout counts from the command's start, to the millisecond") {
    engine->choose_delay = [](step which) { return which == step::start ? 20'000ms : 0ms; };
    const auto done = run(reuse_run("say:early sleep:60000").timeout(1500ms));
    CHECK(done->value.status == status::timed_out);
    CHECK(done->value.out.data == "early");
    CHECK(done->elapsed == 21'500ms);
}

TEST_CASE("a fault at each step gives its own result in a bounded time, and the next run works") {
    struct expectation {
        step where;
        fault how;
        error_code code;
        status ending;
        std::chrono::seconds elapsed;
    };
    const std::vector<expectation> expectations{
        {step::start, fault::error, errc::start_failed, status::error, 0s},
        {step::start, fault::hang, errc::start_timeout, status::error, 60s},
        {step::hello, fault::error, errc::start_failed, status::error, 0s},
        {step::hello, fault::garbage, errc::start_failed, status::error, 0s},
        {step::hello, fault::hang, errc::start_timeout, status::error, 60s},
        {step::job_start, fault::error, errc::container_lost, status::error, 0s},
        {step::job_start, fault::garbage, errc::container_lost, status::error, 0s},
        // The timeout, 5 s for the job to arrive, and 1 s for the guest to stop it.
        {step::job_start, fault::hang, {}, status::timed_out, 16s},
        {step::job_end, fault::error, errc::container_lost, status::error, 0s},
        {step::job_end, fault::garbage, errc::container_lost, status::error, 0s},
        {step::job_end, fault::hang, {}, status::timed_out, 11s},
        {step::reset, fault::error, {}, status::exited, 0s},
        {step::reset, fault::garbage, {}, status::exited, 0s},
        {step::reset, fault::hang, {}, status::exited, 0s},
    };
    for (const auto& expected : expectations) {
        CAPTURE(expected.where);
        CAPTURE(expected.how);
        memory_rig test;
        test.fail_once(expected.where, expected.how);
        const auto done = test.run(reuse_run("file:secret").timeout(10s));
        CHECK(done->code == expected.code);
        CHECK(done->value.status == expected.ending);
        CHECK(done->elapsed == expected.elapsed);
        test.run_for(2s);
        CHECK(test.stdout_of(reuse_run("ls say:fine")) == "fine");
    }
}

TEST_CASE_FIXTURE(memory_rig, "a command that neither the guest nor the engine stops is reported as possibly running") {
    engine->choose_fault = [](step which) {
        return which == step::stop || which == step::kill ? fault::hang : fault::none;
    };
    const auto done = run(reuse_run("sleep:999000").timeout(1s));
    CHECK(done->code == errc::stop_unconfirmed);
    CHECK(done->elapsed == 32s);
}

TEST_CASE_FIXTURE(memory_rig, "an idle container that has died is replaced before it gets a command") {
    stdout_of(reuse_run(""));
    run_for(1s);
    engine->kill_all();
    CHECK(stdout_of(reuse_run("name")) == "c2");
}

namespace {

/// Has the next probes end with these faults.
void fail_probes(memory_rig& test, std::vector<fault> faults) {
    test.engine->choose_fault = [faults = std::move(faults), next = 0UL](step which) mutable {
        return which == step::probe && next < faults.size() ? faults[next++] : fault::none;
    };
}

} // namespace

TEST_CASE("one failed probe fails no run, and two in a row do") {
    for (const auto& [how, wait] : {std::pair{fault::error, 200ms}, {fault::hang, 10'200ms}}) {
        {
            memory_rig test;
            fail_probes(test, {how});
            CHECK(test.run(fresh_run(""))->value.succeeded());
        }
        memory_rig test;
        fail_probes(test, {how, how});
        const auto done = test.run(fresh_run(""));
        CHECK(done->code == errc::engine_unavailable);
        CHECK(done->elapsed == wait);
    }
}

TEST_CASE("a probe that found no descriptor is remembered for 2 s, and the host never stands in") {
    auto config = without_spares();
    config.allow_unsandboxed = true;
    memory_rig test{config};
    test.engine->probe_error = std::make_exception_ptr(std::system_error{EMFILE, std::generic_category()});
    fail_probes(test, {fault::error, fault::error});
    CHECK(test.run(fresh_run(""))->code == errc::engine_unavailable);
    test.run_for(1999ms);
    CHECK(test.run(fresh_run(""))->code == errc::engine_unavailable);
    test.run_for(1ms);
    CHECK(test.run(fresh_run(""))->value.sandboxed);
}

TEST_CASE("an engine that was slow and then refuses connections is not replaced by the host") {
    auto config = without_spares();
    config.allow_unsandboxed = true;
    memory_rig test{config};
    fail_probes(test, {fault::hang, fault::error});
    CHECK(test.run(fresh_run(""))->code == errc::engine_unavailable);
    test.run_for(2s);
    CHECK(test.run(fresh_run(""))->value.sandboxed);
}

TEST_CASE("from the first run on, admission counts the engine's memory, unless max_memory is set") {
    for (const bool is_set : {false, true}) {
        auto config = without_spares();
        config.admission.max_memory = is_set ? std::optional{8UL << 30U} : std::nullopt;
        memory_rig test{config};
        test.engine->memory_bytes = 1UL << 30U;
        const auto first = test.begin_run(fresh_run("sleep:1000"));
        const auto second = test.run(fresh_run("sleep:1000"));
        CHECK(second->value.succeeded());
        CHECK(second->elapsed == (is_set ? 1s : 2s));
        CHECK(test.run(fresh_run("").memory(1UL << 30U))->value.succeeded());
    }
}
