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
    rig box{settings};
    const auto holder = box.begin(reused("sleep 600"));
    const auto impatient = box.begin(reused("true").queue_timeout(1s));
    const auto cancelled = box.begin(reused("true"));
    CHECK(box.run(reused("true"))->code == errc::queue_full);
    CHECK(box.runner.stats().queued == 2);
    CHECK(box.runner.stats().reserved_memory_bytes == 512UL << 20U);

    cancelled->cancel(asio::cancellation_type::total);
    CHECK(box.finish(cancelled)->code == asio::error::operation_aborted);
    const auto patient = box.begin(reused("echo at last"));
    CHECK(box.finish(impatient)->code == errc::queue_timeout);
    CHECK(impatient->queued >= 1s);
    holder->cancel();
    CHECK(box.finish(patient)->out.data == "at last\n");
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
    rig box{settings};
    box.begin(fresh("sleep 600").memory(64UL << 20U));
    box.begin(fresh("sleep 600").memory(64UL << 20U));
    box.until([&] { return box.runner.stats().running + box.runner.stats().queued == 2; });
    CHECK(box.runner.stats().running == expected_running);
}

TEST_CASE("a tenant that arrives during a flood is among the next two admitted") {
    std::string events;
    auto settings = test_options();
    settings.admission.max_running = 4;
    settings.admission.scheduler = schedulers::fair_share();
    settings.observer = [&](const run_event& news) {
        if (news.type == run_event::kind::admitted) {
            events += news.tenant;
        } else if (news.type == run_event::kind::submitted && news.tenant == "Q") {
            events += '>';
        }
    };
    rig box{settings};
    for (int i = 0; i < 400; ++i) {
        box.begin(reused("true").tenant("f"));
    }
    for (int round = 0; round < 5; ++round) {
        // The loop stands still meanwhile, so that several runs end in one of its turns.
        std::this_thread::sleep_for(20ms);
        box.out(reused("true").tenant("Q"));
        CHECK(events.rfind('Q') - events.rfind('>') <= 2);
    }
}

TEST_CASE("many runs share one thread, and none gets another's output") {
    const auto threads = [] { return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, {}); };
    rig box;
    box.out(fresh("true"));
    const auto threads_before = threads();
    const folder work;
    // Each waits for all the others, so they finish only if they run at once.
    constexpr int count = 12;
    std::vector<pending> runs;
    runs.reserve(count);
    for (int n = 0; n < count; ++n) {
        runs.push_back(box.begin(fresh("touch $N; until [[ -e go ]]; do sleep 0.2; done; echo $N")
                                     .env("N", std::to_string(n))
                                     .workspace(work.path())
                                     .memory(32UL << 20U)
                                     .timeout(2min)));
    }
    box.until([&] { return std::distance(std::filesystem::directory_iterator{work.path()}, {}) == count; });
    CHECK(threads() <= threads_before);
    work.write("go", "");
    for (std::size_t n = 0; n < runs.size(); ++n) {
        CHECK(box.finish(runs[n])->out.data == std::to_string(n) + '\n');
    }
}

TEST_CASE("the observer, the logger and the stats tell what happened") {
    std::string events;
    std::ostringstream log;
    auto settings = test_options();
    settings.logger = std::make_shared<spdlog::logger>("test", std::make_shared<spdlog::sinks::ostream_sink_mt>(log));
    settings.logger->set_level(spdlog::level::debug);
    settings.observer = [&](const run_event& news) {
        events += std::to_string(news.id) + std::string{news.tenant} + "qasf"[static_cast<int>(news.type)] + ' ';
        if (news.outcome != nullptr) {
            throw std::runtime_error{"broken\nobserver"};
        }
    };
    rig box{settings};
    box.out(fresh("echo secret").tenant("T"));
    box.run(request::argv({}));
    CHECK(events == "1Tq 1Ta 1Ts 1Tf 2q 2f ");
    CHECK_HAS(log.str(), "started cofferdam-");
    CHECK_HAS(log.str(), "broken\\nobserver");
    CHECK_FALSE(contains(log.str(), "secret"));

    const auto figures = box.runner.stats();
    CHECK(figures.outcomes.at(status::exited) == 1);
    CHECK(figures.outcomes.at(status::error) == 1);
    CHECK(figures.total_time.count == 2);
    CHECK(figures.container_time.count == 1);
}
