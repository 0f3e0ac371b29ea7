// Shutdown and destruction.

#include "testing/rig.hpp"

#include <unistd.h>

using namespace testing;

namespace {

options one_at_a_time() {
    auto settings = test_options();
    settings.admission.max_running = 1;
    return settings;
}

void shut_down(rig& test_rig, shutdown_mode mode, bool& done) {
    test_rig.runner.async_shutdown(mode, [&done](error_code error) {
        CHECK_FALSE(error);
        CHECK(own_containers() == "");
        done = true;
    });
}

auto open_descriptors() {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

} // namespace

TEST_CASE("draining finishes running and queued runs, and refuses new ones") {
    rig test_rig{one_at_a_time()};
    const auto running = test_rig.begin(reused("sleep 0.2; echo 1"));
    const auto queued = test_rig.begin(fresh("echo 2"));
    bool done = false;
    shut_down(test_rig, shutdown_mode::drain, done);
    CHECK(test_rig.run(fresh("true"))->code == errc::shut_down);
    test_rig.until([&] { return done; });
    CHECK(running->out.data + queued->out.data == "1\n2\n");
}

TEST_CASE("cancelling can follow draining") {
    rig test_rig{one_at_a_time()};
    const folder work;
    const auto running = test_rig.begin(fresh("touch up; sleep 600").workspace(work.path()));
    test_rig.until_exists(work / "up");
    const auto queued = test_rig.begin(fresh("true"));
    bool drained = false;
    bool cancelled = false;
    shut_down(test_rig, shutdown_mode::drain, drained);
    test_rig.run_for(100ms);
    CHECK_FALSE(drained);
    shut_down(test_rig, shutdown_mode::cancel, cancelled);
    test_rig.until([&] { return drained && cancelled; });
    CHECK(running->status == status::cancelled);
    CHECK(queued->status == status::cancelled);
    CHECK_FALSE(queued->sandboxed);
}

TEST_CASE("destroying the runner cancels its runs, which still complete") {
    rig test_rig{one_at_a_time()};
    const folder work;
    test_rig.run_stdout(reused("true"));
    const auto running = test_rig.begin(fresh("touch up; sleep 600").workspace(work.path()));
    test_rig.until_exists(work / "up");
    const auto queued = test_rig.begin(fresh("true"));
    test_rig.runner = runner{test_rig.context.get_executor(), policy::allow_all()};
    CHECK(running->completions == 0);
    test_rig.context.restart();
    test_rig.context.run();
    CHECK(running->code == asio::error::operation_aborted);
    CHECK(queued->code == asio::error::operation_aborted);
    CHECK(own_containers() == "");
}

TEST_CASE("destroying the context with work in flight leaves no container and no descriptor") {
    const folder work;
    const auto descriptors = open_descriptors();
    asio::cancellation_signal outlives_the_context;
    {
        asio::io_context context;
        runner short_lived{context.get_executor(), policy::allow_all(), test_options()};
        bool idle = false;
        short_lived.async_run(reused("true"), [&](error_code, const result&) { idle = true; });
        short_lived.async_run(fresh("touch up; sleep 600").workspace(work.path()),
                              asio::bind_cancellation_slot(outlives_the_context.slot(), [](error_code, const result&) {
                                  FAIL("it cannot have ended");
                              }));
        while (!idle || !std::filesystem::exists(work / "up")) {
            context.run_one_for(10ms);
        }
    }
    outlives_the_context.emit(asio::cancellation_type::terminal);
    CHECK(open_descriptors() == descriptors);
    output_of("eventually none_left " + std::to_string(::getpid()));
}
