#include "testing/rig.hpp"

#include <set>

using namespace testing;

namespace {

request identify(const std::string& tenant) {
    return reused("echo $HOSTNAME").tenant(tenant);
}

std::string running_ids() {
    return output_of("for name in $(containers_of " + std::to_string(::getpid()) +
                     "); do describe_container $name | jq -r '.hostname? // .[0].Config.Hostname'; done");
}

} // namespace

TEST_CASE_FIXTURE(rig, "a prewarmed fresh container serves one run, and is replaced") {
    CHECK(prewarm(fresh(""), 2).containers == 2);
    const auto warm = running_ids();
    std::set<std::string> used{run_stdout(fresh("echo $HOSTNAME"))};
    CHECK_HAS(warm, *used.begin());
    for (int i = 0; i < 3; ++i) {
        CHECK(used.insert(run_stdout(fresh("echo $HOSTNAME"))).second);
    }
    settle();
    CHECK(runner.stats().containers.idle == 2);
}

TEST_CASE_FIXTURE(rig, "prewarmed reusable containers stay as many as asked") {
    CHECK(prewarm(reused(""), 2).containers == 2);
    for (int i = 0; i < 5; ++i) {
        run_stdout(reused("true"));
    }
    settle();
    CHECK(runner.stats().containers_started == 2);
}

TEST_CASE_FIXTURE(rig, "prewarming that fails says why, and does not try for ever") {
    CHECK_HAS(prewarm(fresh("").image("cofferdam-test:absent"), 2).error, "'cofferdam-test:absent' is not ");
    settle();
    CHECK(runner.stats().containers.total() == 0);
}

TEST_CASE("the pool grows with demand") {
    auto settings = test_options();
    settings.pool.max_spares = 2;
    settings.pool.idle_timeout = 1h;
    rig test_rig{settings};
    test_rig.run_stdout(fresh("true"));
    CHECK(test_rig.runner.stats().containers.starting == 0);
    test_rig.run_stdout(fresh("true"));
    test_rig.until([&] { return test_rig.runner.stats().containers.idle > 0; });
}

TEST_CASE("the pool shrinks when idle") {
    auto settings = test_options();
    settings.pool.max_spares = 2;
    settings.pool.idle_timeout = 500ms;
    rig test_rig{settings};
    test_rig.run_stdout(fresh("true"));
    test_rig.run_stdout(fresh("true"));
    test_rig.run_stdout(reused("true"));
    test_rig.until([&] { return test_rig.runner.stats().containers.total() == 0; });
    CHECK(own_containers() == "");
}

TEST_CASE("a full pool evicts the key that was used longest ago") {
    auto settings = test_options();
    settings.pool.max_containers = 2;
    rig test_rig{settings};
    const auto a = test_rig.run_stdout(identify("a"));
    const auto b = test_rig.run_stdout(identify("b"));
    test_rig.run_stdout(identify("a"));
    test_rig.run_stdout(identify("c"));
    CHECK(test_rig.runner.stats().containers_evicted == 1);
    CHECK(test_rig.run_stdout(identify("a")) == a);
    CHECK(test_rig.run_stdout(identify("b")) != b);
    CHECK(test_rig.prewarm(fresh(""), 5).containers == 0);
}

TEST_CASE("a busy key does not starve another in a full pool, and the caps hold") {
    auto settings = test_options();
    settings.pool.max_containers = 2;
    settings.pool.max_starting = 1;
    settings.admission.max_running = 4;
    rig test_rig{settings};
    bool finished = false;
    int ended = 0;
    std::function<void()> keep_busy = [&] {
        test_rig.runner.async_run(identify("busy"),
                                  [&](error_code, const result&) { finished ? void(++ended) : keep_busy(); });
    };
    for (int i = 0; i < 3; ++i) {
        keep_busy();
    }
    const auto within_caps_until = [&](const std::function<bool()>& done) {
        test_rig.until([&] {
            const auto now = test_rig.runner.stats().containers;
            REQUIRE((now.total() <= 2 && now.starting <= 1));
            return done();
        });
    };
    within_caps_until([&] { return test_rig.runner.stats().containers_started == 2; });
    const auto other = test_rig.begin(identify("other"));
    within_caps_until([&] { return other->completions > 0; });
    CHECK(other->succeeded());
    finished = true;
    test_rig.until([&] { return ended == 3; });
}

TEST_CASE_FIXTURE(rig, "a dead or frozen idle container is replaced unseen") {
    for (const std::string action : {"end_container ", "pause_container "}) {
        const auto before = run_stdout(identify(""));
        settle();
        // A container that has answered in the last 20 ms is not asked again.
        output_of(action + own_containers() + "\nsleep 0.05");
        CHECK(run_stdout(identify("")) != before);
    }
}

TEST_CASE("a container past its lifetime gets no further run") {
    auto settings = test_options();
    settings.pool.lifetime = 1ms;
    rig test_rig{settings};
    CHECK(test_rig.run_stdout(identify("")) != test_rig.run_stdout(identify("")));
}
