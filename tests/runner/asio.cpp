// Completion tokens, executors and threads.

#include "testing/rig.hpp"

#include <boost/asio.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/asio/experimental/parallel_group.hpp>

#include <thread>

using namespace testing;

namespace {

// Long enough to be on the heap, where a sanitizer sees a second destruction.
#define LONG_TEXT "a text that is far too long to fit inside a std::string itself"

asio::awaitable<void> inline_forms() {
    runner temporary{co_await asio::this_coro::executor, policy::allow_all(), test_options()};
    const runner with_defaults{co_await asio::this_coro::executor, policy::allow_all()};
    auto actual =
        co_await temporary.async_run(request::script("echo " LONG_TEXT).env(LONG_TEXT, LONG_TEXT).tenant(LONG_TEXT));
    CHECK(actual.out.data == LONG_TEXT "\n");
    actual =
        co_await temporary.async_run(request::argv({"echo", LONG_TEXT, std::string{LONG_TEXT}}), asio::use_awaitable);
    CHECK(actual.out.data == LONG_TEXT " " LONG_TEXT "\n");
    co_await temporary.async_shutdown();
}

asio::awaitable<void> error_forms(runner& test_runner) {
    const auto [error, actual] = co_await test_runner.async_run(request::argv({}), asio::as_tuple(asio::use_awaitable));
    CHECK(error == errc::invalid_request);
    CHECK_HAS(actual.error, "argv");
    error_code thrown;
    try {
        co_await test_runner.async_run(request::argv({}));
    } catch (const boost::system::system_error& caught) {
        thrown = caught.code();
    }
    CHECK(thrown == errc::invalid_request);
}

asio::awaitable<void> races(runner& test_runner) {
    using namespace asio::experimental::awaitable_operators;
    asio::steady_timer timer{co_await asio::this_coro::executor, 300ms};
    const auto winner = co_await (test_runner.async_run(reused("sleep 600"), asio::use_awaitable) ||
                                  timer.async_wait(asio::use_awaitable));
    CHECK(winner.index() == 1);

    auto group = asio::experimental::make_parallel_group(test_runner.async_run(reused("sleep 600"), asio::deferred),
                                                         test_runner.async_run(reused("echo quick"), asio::deferred));
    const auto [order, slow_error, slow, quick_error, quick] =
        co_await group.async_wait(asio::experimental::wait_for_one{}, asio::use_awaitable);
    CHECK(order[0] == 1);
    CHECK(quick.out.data == "quick\n");
    CHECK(slow_error == asio::error::operation_aborted);

#if BOOST_VERSION >= 108600
    const auto [late, cut] =
        co_await test_runner.async_run(reused("sleep 600"), asio::cancel_after(300ms, asio::as_tuple));
    CHECK(cut.status == status::cancelled);
#endif
}

/// Cycles through the ways that a run can end, and checks each against a number that only this run knows.
asio::awaitable<void> mixed_runs(runner& test_runner, int worker, std::atomic<int>& correct) {
    using namespace asio::experimental::awaitable_operators;
    for (int i = 0; i < 12; ++i) {
        const auto nonce = std::to_string((worker * 1000) + i);
        auto req = reused("cat").tenant(std::to_string(worker % 2));
        if (i % 4 == 0) {
            const auto actual = co_await test_runner.async_run(req.input(nonce));
            correct += actual.out.data == nonce ? 1 : 0;
        } else if (i % 4 == 1) {
            auto command = co_await test_runner.async_start(req);
            co_await command.async_write(nonce);
            command.close_input();
            const auto actual = co_await command.async_wait();
            correct += actual.out.data == nonce ? 1 : 0;
        } else if (i % 4 == 2) {
            const auto actual = co_await test_runner.async_run(reused("sleep 600").tenant("0").timeout(20ms));
            correct += actual.status == status::timed_out ? 1 : 0;
        } else {
            asio::steady_timer timer{co_await asio::this_coro::executor, std::chrono::milliseconds{worker}};
            const auto winner = co_await (test_runner.async_run(reused("sleep 600").tenant("1"), asio::use_awaitable) ||
                                          timer.async_wait(asio::use_awaitable));
            correct += winner.index() == 1 && test_runner.stats().running <= 4 ? 1 : 0;
        }
    }
}

} // namespace

TEST_CASE_FIXTURE(rig, "requests, argument lists and options can be written inside a co_await") {
    await(inline_forms());
}

TEST_CASE_FIXTURE(rig, "errors are thrown, or come in a tuple") {
    await(error_forms(runner));
}

TEST_CASE_FIXTURE(rig, "the loser of || and of a parallel group is cancelled") {
    await(races(runner));
    CHECK(runner.stats().running == 0);
}

TEST_CASE_FIXTURE(rig, "a deferred run starts when it is launched, and a future gets its result") {
    auto later = runner.async_run(reused("echo later"), asio::deferred);
    context.poll();
    CHECK(runner.stats().running == 0);
    auto future = std::move(later)(asio::use_future);
    context.restart();
    context.run(); // It returns although a container is idle.
    CHECK(future.get().out.data == "later\n");
    CHECK(runner.stats().containers.idle == 1);
}

TEST_CASE_FIXTURE(rig, "a handler never runs inside the initiating call") {
    bool returned = false;
    bool done = false;
    asio::post(context, [&] {
        runner.async_run(request::argv({}), [&, move_only = std::make_unique<int>()](error_code, const result&) {
            CHECK(returned);
            done = true;
        });
        returned = true;
    });
    until([&] { return done; });
}

TEST_CASE_FIXTURE(rig, "a handler runs on its own executor, which is kept busy meanwhile") {
    asio::io_context foreign;
    const auto strand = asio::make_strand(foreign);
    std::atomic<bool> on_strand = false;
    runner.async_run(fresh("true"), asio::bind_executor(strand, [&](error_code error, const result&) {
                         on_strand = !error && strand.running_in_this_thread();
                     }));
    std::jthread other{[&] { foreign.run(); }};
    context.run();
    other.join();
    CHECK(on_strand);
}

TEST_CASE("a runner works on an executor that is not an io_context's") {
    asio::thread_pool threads{2};
    runner pooled{asio::make_strand(threads), policy::allow_all(), test_options()};
    CHECK(pooled.async_run(fresh("echo pooled"), asio::use_future).get().out.data == "pooled\n");
    pooled.async_shutdown(shutdown_mode::drain, asio::use_future).get();
}

TEST_CASE("several threads run the context, and callers on others") {
    auto settings = test_options();
    settings.admission.max_running = 4;
    settings.admission.scheduler = schedulers::fair_share();
    rig test_rig{settings};
    asio::thread_pool callers{2};
    std::atomic<int> correct = 0;
    auto work = asio::make_work_guard(test_rig.context);
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
        thread = std::jthread{[&] { test_rig.context.run(); }};
    }
    std::vector<std::future<void>> workers;
    for (int worker = 0; worker < 12; ++worker) {
        const auto caller_executor =
            worker % 2 == 0 ? asio::any_io_executor{test_rig.context.get_executor()} : callers.get_executor();
        workers.push_back(asio::co_spawn(asio::make_strand(caller_executor),
                                         mixed_runs(test_rig.runner, worker, correct), asio::use_future));
    }
    for (auto& worker : workers) {
        CHECK_NOTHROW(worker.get());
    }
    work.reset();
    threads.clear();
    callers.join();
    CHECK(correct == 12 * 12);
}
