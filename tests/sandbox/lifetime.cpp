#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

sandbox_options limited(std::chrono::milliseconds idle, std::chrono::milliseconds lifetime) {
    sandbox_options limits;
    limits.idle_timeout = idle;
    limits.lifetime = lifetime;
    return limits;
}

} // namespace

TEST_CASE_FIXTURE(sandbox_rig, "closing ends what runs, and what follows is refused") {
    const auto running = begin_in_sandbox(fresh("echo so far; touch up; sleep 60"));
    until_true("[ -e up ]");
    CHECK_FALSE(get<sync_report>(test_sandbox.async_close()).code);
    CHECK(own_containers() == "");
    CHECK(finish(running)->code == errc::sandbox_closed);
    CHECK(run_in_sandbox(fresh("true"))->code == errc::sandbox_closed);
    CHECK(get<file_report>(test_sandbox.async_stat(".")).code == errc::sandbox_closed);
    CHECK_FALSE(get<sync_report>(test_sandbox.async_close()).code);
    CHECK(runner.stats().running == 0);
}

TEST_CASE_FIXTURE(sandbox_rig, "a container that dies is a lost sandbox, never a new one") {
    outcome_ptr running;
    SUBCASE("while it is idle") {}
    SUBCASE("under a command") {
        running = begin_in_sandbox(fresh("touch up; sleep 60"));
        until_true("[ -e up ]");
    }
    output_of("end_container " + own_containers());
    CHECK((!running || finish(running)->code == errc::sandbox_lost));
    CHECK(run_in_sandbox(fresh("true"))->code == errc::sandbox_lost);
    CHECK(run_in_shell("true")->code == errc::sandbox_lost);
    CHECK(get<file_report>(test_sandbox.async_read_file("up")).code == errc::sandbox_lost);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(sandbox_rig, "a stop that the guest does not confirm destroys the sandbox, and the result says so") {
    const auto stuck = begin_in_sandbox(fresh("touch up; sleep 60"));
    const auto neighbour = begin_in_sandbox(fresh("sleep 60"));
    until_true("[ -e up ]");
    output_of("signal_container STOP " + own_containers());
    stuck->cancel();
    CHECK(finish(stuck)->status == status::cancelled);
    CHECK_HAS(stuck->warning, "it was destroyed");
    CHECK(finish(neighbour)->code == errc::sandbox_lost);
    CHECK(run_in_sandbox(fresh("true"))->code == errc::sandbox_lost);
}

TEST_CASE("it closes when it is idle, which a long command is not") {
    sandbox_rig test_rig{fresh(""), limited(500ms, 1h)};
    test_rig.sandbox_stdout("sleep 1.2; sleep 600 &");
    test_rig.until([&] { return test_rig.runner.stats().running == 0; });
    CHECK_HAS(test_rig.run_in_sandbox(fresh("true"))->error, "idle limit of 500 ms");
}

TEST_CASE("it closes at its lifetime, whatever runs") {
    sandbox_rig test_rig{fresh(""), limited(1h, 500ms)};
    const auto interrupted = test_rig.run_in_sandbox(fresh("sleep 29"));
    CHECK(interrupted->code == errc::sandbox_closed);
    CHECK_HAS(interrupted->error, "lifetime limit");
}

TEST_CASE_FIXTURE(sandbox_rig, "an idle sandbox is no work for its context, and ends with its handle") {
    sandbox_stdout("true");
    context.restart();
    context.run();
    CHECK(own_containers() != "");
    test_sandbox = {};
    until([&] { return runner.stats().containers.total() == 0; });
}

TEST_CASE_FIXTURE(sandbox_rig, "a draining shutdown waits for commands, and not for background processes") {
    const auto server = get<process>(test_sandbox.async_spawn(fresh("sleep 600")));
    const auto last = begin_in_sandbox(fresh("sleep .3; echo whole"));
    std::optional<error_code> ended;
    runner.async_shutdown(shutdown_mode::drain, [&](error_code error) { ended = error; });
    until([&] { return ended.has_value(); });
    CHECK(stdout_of(last) == "whole\n");
    CHECK(get<result>(server.async_wait()).code == errc::sandbox_closed);
    CHECK(get<sandbox>(runner.async_open(fresh(""))).code == errc::shut_down);
}

TEST_CASE("a sandbox holds its place among the runs, and an opening can be cancelled") {
    auto settings = test_options();
    settings.admission.max_running = 1;
    sandbox_rig test_rig{fresh(""), {}, settings};
    CHECK(test_rig.run(fresh("true").queue_timeout(50ms))->code == errc::queue_timeout);
    asio::cancellation_signal signal;
    asio::post(test_rig.context, [&] { signal.emit(asio::cancellation_type::total); });
    std::optional<error_code> opened;
    test_rig.runner.async_open(
        fresh(""), {}, asio::bind_cancellation_slot(signal.slot(), [&](error_code error, sandbox) { opened = error; }));
    test_rig.until([&] { return opened.has_value(); });
    CHECK(*opened == asio::error::operation_aborted);
    test_rig.get<sync_report>(test_rig.test_sandbox.async_close());
    CHECK(test_rig.run_stdout(fresh("echo free")) == "free\n");
}

TEST_CASE_FIXTURE(rig, "an opening that fails says why") {
    const auto missing = get<sandbox>(runner.async_open(fresh("").image("cofferdam-no-such-image")));
    CHECK(missing.code == errc::image_missing);
    CHECK_HAS(missing.error(), "cofferdam-no-such-image");
    CHECK(get<sandbox>(runner.async_open(fresh(""), limited(0ms, 1h))).code == errc::invalid_request);
}

TEST_CASE("the host never stands in for a sandbox") {
    auto settings = test_options();
    settings.engine = engine_kind::host;
    settings.allow_unsandboxed = true;
    rig test_rig{settings};
    CHECK(test_rig.get<sandbox>(test_rig.runner.async_open(fresh(""))).code == errc::engine_unavailable);
}
