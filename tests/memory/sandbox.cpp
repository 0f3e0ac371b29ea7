#include "memory/simulation.hpp"

using namespace testing;

TEST_CASE_FIXTURE(memory_rig, "a shell takes its commands in order, beside the other commands") {
    auto test_sandbox = runner.make_sandbox(fresh_run(""));
    const auto first = begin<result>(test_sandbox.async_run(fresh_run("sleep:3000").shell("main")));
    const auto impatient = begin<result>(test_sandbox.async_run(fresh_run("").shell("main").queue_timeout(1s)));
    const auto last = begin<result>(test_sandbox.async_run(fresh_run("sleep:1000").shell("main")));
    const auto beside = begin<result>(test_sandbox.async_run(fresh_run("sleep:2000")));
    CHECK(finish(impatient)->code == errc::queue_timeout);
    CHECK(finish(beside)->elapsed == 2s);
    CHECK(finish(first)->elapsed == 3s);
    CHECK(finish(last)->elapsed == 4s);
    CHECK(last->value.queued == 3s);
}

TEST_CASE_FIXTURE(memory_rig, "each way of closing a sandbox ends its processes and then fetches its workspace") {
    const folder work;
    sandbox_options limits;
    limits.idle_timeout = 5h;
    const auto began = clock::now();
    auto expected = 1s;
    std::function<void(sandbox&)> close = [](sandbox&) {};
    SUBCASE("by its owner") {
        close = [&](sandbox& test_sandbox) { CHECK_FALSE(get<sync_report>(test_sandbox.async_close())->code); };
    }
    SUBCASE("with its handle") {
        close = [](sandbox& test_sandbox) { test_sandbox = {}; };
    }
    SUBCASE("by a shutdown") {
        close = [&](sandbox&) { CHECK_FALSE(shut_down(shutdown_mode::drain)); };
    }
    SUBCASE("at its idle limit") {
        limits.idle_timeout = expected = 10min;
    }
    SUBCASE("at its lifetime") {
        expected = 4h;
    }
    SUBCASE("before the engine would end its container") {
        engine->container_age_limit = expected = 1h;
    }
    auto test_sandbox = runner.make_sandbox(fresh_run("").workspace(work.path()), limits);
    const auto server = get<process>(test_sandbox.async_spawn(fresh_run("sleep:99999999")));
    run_for(1s);
    close(test_sandbox);
    run_until([&] { return engine->containers.empty(); });
    CHECK(clock::now() - began == expected);
    CHECK(take_history() == "c1 start, c1 run sleep:99999999, c1 quiesce, c1 scan ., c1 remove");
    CHECK(get<result>(server->value.async_wait())->code == errc::sandbox_closed);
}

TEST_CASE_FIXTURE(memory_rig, "a sandbox that failed to open tries again for the next command") {
    auto test_sandbox = runner.make_sandbox(fresh_run(""));
    fail_once(step::start, fault::error);
    CHECK(get<result>(test_sandbox.async_run(fresh_run("")))->code == errc::start_failed);
    CHECK(get<result>(test_sandbox.async_run(fresh_run("file:a")))->value.succeeded());
    CHECK(get<file_report>(test_sandbox.async_read_file("a"))->value.data == "a");
}

TEST_CASE_FIXTURE(memory_rig, "a command that its sandbox's closing cuts off still gets its files") {
    sandbox_options limits;
    limits.lifetime = 10s;
    auto test_sandbox = runner.make_sandbox(fresh_run(""), limits);
    const auto done = get<result>(test_sandbox.async_run(fresh_run("file:log sleep:20000").collect("log")));
    CHECK(done->code == errc::sandbox_closed);
    CHECK(done->elapsed == 10s);
    CHECK(done->value.files["log"] == "log");
    CHECK(take_history() == "c1 start, c1 run file:log sleep:20000, c1 read log, c1 remove");
}

TEST_CASE("each event of a sandbox and its command has the sandbox's tenant and label") {
    std::vector<std::string> events;
    auto config = without_spares();
    config.observer = [&](const run_event& event) { events.push_back(std::string{event.tenant}.append(event.label)); };
    memory_rig test{config};
    auto box = test.runner.make_sandbox(request{}.tenant("a").label("b"));
    CHECK(test.get<result>(box.async_run(fresh_run("say:1")))->value.succeeded());
    CHECK(join(events) == "ab, ab, ab, ab, ab");
}
