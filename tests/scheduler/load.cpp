// Admission, through the runner.

#include "testing/rig.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/ostream_sink.h>

#include <thread>

using namespace testing;

TEST_CASE("a queue has a size and a deadline, and a queued run can be cancelled at any level") {
    auto settings = test_options();
    settings.admission.max_running = 1;
    settings.admission.max_queued = 2;
    rig test_rig{settings};
    const auto holder = test_rig.begin(reused("sleep 600"));
    const auto impatient = test_rig.begin(reused("true").queue_timeout(1s));
    const auto cancelled = test_rig.begin(reused("true"));
    CHECK(test_rig.run(reused("true"))->code == errc::queue_full);
    CHECK(test_rig.runner.stats().queued == 2);
    CHECK(test_rig.runner.stats().reserved_memory_bytes == 512UL << 20U);

    cancelled->cancel(asio::cancellation_type::total);
    CHECK(test_rig.finish(cancelled)->code == asio::error::operation_aborted);
    const auto patient = test_rig.begin(reused("echo at last"));
    CHECK(test_rig.finish(impatient)->code == errc::queue_timeout);
    CHECK(impatient->queued >= 1s);
    holder->cancel();
    CHECK(test_rig.finish(patient)->out.data == "at last\n");
}

TEST_CASE("memory is reserved, unless admission is off") {
    auto settings = test_options();
    settings.admission.max_memory = 100UL << 20U;
    settings.admission.enabled = true;
    std::size_t expected_running = 1;
    SUBCASE("on") {
        CHECK_HAS(rig{settings}.run(fresh("true"))->error, "max_memory");
    }
    SUBCASE("off") {
        settings.admission.enabled = false;
        settings.admission.max_running = 1;
        expected_running = 2;
    }
    rig test_rig{settings};
    test_rig.begin(fresh("sleep 600").memory(64UL << 20U));
    test_rig.begin(fresh("sleep 600").memory(64UL << 20U));
    test_rig.until([&] { return test_rig.runner.stats().running + test_rig.runner.stats().queued == 2; });
    CHECK(test_rig.runner.stats().running == expected_running);
}

TEST_CASE("a tenant that arrives during a flood is among the next two admitted") {
    std::string events;
    auto settings = test_options();
    settings.admission.max_running = 4;
    settings.admission.scheduler = schedulers::fair_share();
    settings.observer = [&](const run_event& event) {
        if (event.type == run_event::kind::admitted) {
            events += event.tenant;
        } else if (event.type == run_event::kind::submitted && event.tenant == "Q") {
            events += '>';
        }
    };
    rig test_rig{settings};
    // No run is admitted before the engine has answered.
    test_rig.get<engine_info>(test_rig.runner.async_probe());
    for (int i = 0; i < 400; ++i) {
        test_rig.begin(reused("true").tenant("f"));
    }
    for (int round = 0; round < 5; ++round) {
        // The loop stands still meanwhile, so that several runs end in one of its iterations.
        std::this_thread::sleep_for(20ms);
        test_rig.run_stdout(reused("true").tenant("Q"));
        CHECK(events.rfind('Q') - events.rfind('>') <= 2);
    }
}

TEST_CASE("many runs share one thread, and none gets another's output") {
    const auto threads = [] { return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {}); };
    rig test_rig;
    test_rig.run_stdout(fresh("true"));
    const auto threads_before = threads();
    const folder work;
    // Each waits for all the others, so they finish only if they run at once.
    constexpr int count = 12;
    std::vector<outcome_ptr> runs;
    runs.reserve(count);
    for (int n = 0; n < count; ++n) {
        runs.push_back(test_rig.begin(fresh("touch $N; until [[ -e go ]]; do sleep 0.2; done; echo $N")
                                          .env("N", std::to_string(n))
                                          .workspace(work.path())
                                          .memory(32UL << 20U)
                                          .timeout(2min)));
    }
    test_rig.until([&] { return std::distance(std::filesystem::directory_iterator{work.path()}, {}) == count; });
    CHECK(threads() <= threads_before);
    work.write("go", "");
    for (std::size_t n = 0; n < runs.size(); ++n) {
        CHECK(test_rig.finish(runs[n])->out.data == std::to_string(n) + '\n');
    }
}

TEST_CASE("the observer, the logger and the stats tell what happened") {
    std::string events;
    std::ostringstream log;
    auto settings = test_options();
    settings.logger = std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_mt>(log));
    settings.logger->set_level(spdlog::level::debug);
    settings.observer = [&](const run_event& event) {
        events += std::to_string(event.id) + std::string{event.tenant} + "qasf"[static_cast<int>(event.type)] + ' ';
        if (event.outcome != nullptr) {
            throw std::runtime_error{"broken\nobserver"};
        }
    };
    rig test_rig{settings};
    test_rig.run_stdout(fresh("echo secret").tenant("T"));
    test_rig.run(request::argv({}));
    CHECK(events == "1Tq 1Ta 1Ts 1Tf 2q 2f ");
    CHECK_HAS(log.str(), "started cofferdam-");
    CHECK_HAS(log.str(), "broken\\nobserver");
    CHECK_FALSE(contains(log.str(), "secret"));

    const auto snapshot = test_rig.runner.stats();
    CHECK(snapshot.outcomes.at(status::exited) == 1);
    CHECK(snapshot.outcomes.at(status::error) == 1);
    CHECK(snapshot.total_time.count == 2);
    CHECK(snapshot.container_time.count == 1);
}
