#include "testing/leased.hpp"

using namespace testing;

namespace {

sandbox_options limited(std::chrono::milliseconds idle, std::chrono::milliseconds lifetime) {
    sandbox_options limits;
    limits.idle_timeout = idle;
    limits.lifetime = lifetime;
    return limits;
}

} // namespace

TEST_CASE_FIXTURE(leased, "closing ends what runs, and what follows is refused") {
    const auto running = begin_inside(fresh("echo so far; touch up; sleep 60"));
    until_true("[ -e up ]");
    CHECK_FALSE(get<sync_report>(box.async_close()).code);
    CHECK(own_containers() == "");
    CHECK(finish(running)->code == errc::sandbox_closed);
    CHECK(inside(fresh("true"))->code == errc::sandbox_closed);
    CHECK(get<file_report>(box.async_stat(".")).code == errc::sandbox_closed);
    CHECK_FALSE(get<sync_report>(box.async_close()).code);
    CHECK(runner.stats().running == 0);
}

TEST_CASE_FIXTURE(leased, "a container that dies is a lost sandbox, never a new one") {
    pending running;
    SUBCASE("while it is idle") {}
    SUBCASE("under a command") {
        running = begin_inside(fresh("touch up; sleep 60"));
        until_true("[ -e up ]");
    }
    output_of("docker kill " + own_containers());
    CHECK((!running || finish(running)->code == errc::sandbox_lost));
    CHECK(inside(fresh("true"))->code == errc::sandbox_lost);
    CHECK(type("true")->code == errc::sandbox_lost);
    CHECK(get<file_report>(box.async_read_file("up")).code == errc::sandbox_lost);
    CHECK(runner.stats().containers_started == 1);
}

TEST_CASE_FIXTURE(leased, "a stop that the guest does not confirm destroys the sandbox, and the result says so") {
    const auto stuck = begin_inside(fresh("touch up; sleep 60"));
    const auto neighbour = begin_inside(fresh("sleep 60"));
    until_true("[ -e up ]");
    output_of("docker kill --signal STOP " + own_containers());
    stuck->cancel();
    CHECK(finish(stuck)->status == status::cancelled);
    CHECK_HAS(stuck->warning, "it was destroyed");
    CHECK(finish(neighbour)->code == errc::sandbox_lost);
    CHECK(inside(fresh("true"))->code == errc::sandbox_lost);
}

TEST_CASE("it closes when it is idle, which a long command is not") {
    leased here{fresh(""), limited(500ms, 1h)};
    here.says("sleep 1.2; sleep 600 &");
    here.until([&] { return here.runner.stats().running == 0; });
    CHECK_HAS(here.inside(fresh("true"))->error, "idle limit of 500 ms");
}

TEST_CASE("it closes at its lifetime, whatever runs") {
    leased here{fresh(""), limited(1h, 500ms)};
    const auto cut_off = here.inside(fresh("sleep 29"));
    CHECK(cut_off->code == errc::sandbox_closed);
    CHECK_HAS(cut_off->error, "lifetime limit");
}

TEST_CASE_FIXTURE(leased, "an idle sandbox is no work for its context, and ends with its handle") {
    says("true");
    context.restart();
    context.run();
    CHECK(own_containers() != "");
    box = {};
    until([&] { return runner.stats().containers.total() == 0; });
}

TEST_CASE_FIXTURE(leased, "a draining shutdown waits for commands, and not for background processes") {
    const auto server = get<process>(box.async_spawn(fresh("sleep 600")));
    const auto last = begin_inside(fresh("sleep .3; echo whole"));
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
    leased here{fresh(""), {}, settings};
    CHECK(here.run(fresh("true").queue_timeout(50ms))->code == errc::queue_timeout);
    asio::cancellation_signal signal;
    asio::post(here.context, [&] { signal.emit(asio::cancellation_type::total); });
    std::optional<error_code> opened;
    here.runner.async_open(
        fresh(""), {}, asio::bind_cancellation_slot(signal.slot(), [&](error_code error, sandbox) { opened = error; }));
    here.until([&] { return opened.has_value(); });
    CHECK(*opened == asio::error::operation_aborted);
    here.get<sync_report>(here.box.async_close());
    CHECK(here.out(fresh("echo free")) == "free\n");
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
    rig here{settings};
    CHECK(here.get<sandbox>(here.runner.async_open(fresh(""))).code == errc::engine_unavailable);
}
