// What a scheduler and an operator get from a runner.

#include "memory/simulation.hpp"

#include <cofferdam/exceptions.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <deque>

using namespace testing;

namespace {

/// Admits nothing before `open_at`, and records what it is told.
class gated_scheduler final : public scheduler {
public:
    void enqueue(const ticket& run) noexcept override { queue_.push_back(&run); }
    const ticket* next() noexcept override { return clock::now() >= open_at ? queue_.front() : nullptr; }
    void dequeue(const ticket& run, bool /*admitted*/) noexcept override { std::erase(queue_, &run); }
    clock::time_point next_wake_time() noexcept override { return open_at; }
    void observe_result(const ticket& run, const result& outcome) noexcept override {
        log += (run.is_sandbox ? "sandbox " : "run ") + outcome.out.data + ", ";
    }
    void finish(const ticket& /*run*/) noexcept override { log += "finish, "; }

    clock::time_point open_at;
    std::string log;

private:
    std::deque<const ticket*> queue_;
};

options scheduled_by(std::shared_ptr<scheduler> chooser) {
    auto config = without_spares();
    config.admission.scheduler = std::move(chooser);
    return config;
}

void run_coroutine(memory_rig& host, awaitable<void> task) {
    bool done = false;
    asio::co_spawn(host.context, std::move(task), [&](const std::exception_ptr& thrown) {
        CHECK(thrown == nullptr);
        done = true;
    });
    host.run_until([&] { return done; });
}

awaitable<void> await_with_causes(cofferdam::runner& commands) {
    const auto fine = co_await commands.async_run(fresh_run("exit:3"), throw_with_cause);
    CHECK(fine.exit_code == 3);
    int thrown_count = 0;
    try {
        co_await commands.async_run(fresh_run("").pids(1), throw_with_cause);
    } catch (const operation_error& thrown) {
        ++thrown_count;
        CHECK(thrown.code() == errc::invalid_request);
        CHECK_HAS(thrown.what(), "the pids limit is 1");
        CHECK(thrown.outcome()->error == thrown.cause());
    }
    try {
        co_await commands.async_open(fresh_run("").image("?"), throw_with_cause);
    } catch (const operation_error& thrown) {
        ++thrown_count;
        CHECK_HAS(thrown.cause(), "the image name");
        CHECK(thrown.outcome() == nullptr);
    }
    try {
        co_await commands.async_start(fresh_run("").pids(1), throw_with_cause);
    } catch (const operation_error& thrown) {
        ++thrown_count;
        CHECK_HAS(thrown.cause(), "the pids limit is 1");
    }
    auto box = co_await commands.async_open(fresh_run(""), throw_with_cause);
    try {
        co_await box.async_spawn(fresh_run("").image("other"), throw_with_cause);
    } catch (const operation_error& thrown) {
        ++thrown_count;
        CHECK_HAS(thrown.cause(), "image");
    }
    CHECK(thrown_count == 4);
    co_await commands.async_shutdown(shutdown_mode::cancel, throw_with_cause);
}

awaitable<void> await_with_tokens_alone(cofferdam::runner& commands) {
    const auto info = co_await commands.async_probe(asio::use_awaitable);
    CHECK(info.version == "memory");
    auto box = co_await commands.async_open(fresh_run(""), asio::use_awaitable);
    const auto ran = co_await box.async_run(fresh_run("say:in"), asio::use_awaitable);
    CHECK(ran.out.data == "in");
    const auto removed = co_await commands.async_remove_snapshots(asio::use_awaitable);
    CHECK(removed.error == "");
    co_await commands.async_shutdown(asio::use_awaitable);
}

} // namespace

TEST_CASE("a scheduler wakes an idle runner at a time, or by a call") {
    const auto gate = std::make_shared<gated_scheduler>();
    memory_rig host{scheduled_by(gate)};
    gate->open_at = clock::now() + 150s;
    CHECK(host.run(fresh_run(""))->value.queued == 150s);

    gate->open_at = never;
    const auto waiting = host.begin_run(fresh_run(""));
    host.run_for(3s);
    gate->open_at = {};
    host.run_for(3s);
    host.runner.wake_scheduler();
    CHECK(host.finish(waiting)->value.queued == 6s);
}

TEST_CASE("a scheduler sees each result, also of a sandbox's commands") {
    const auto gate = std::make_shared<gated_scheduler>();
    memory_rig host{scheduled_by(gate)};
    host.run(fresh_run("say:1"));
    auto opened = host.get<sandbox>(host.runner.async_open(fresh_run("")));
    host.get<result>(opened->value.async_run(fresh_run("say:2")));
    host.get<result>(opened->value.async_run(fresh_run("say:3")));
    host.get<sync_report>(opened->value.async_close());
    CHECK(gate->log == "run 1, finish, sandbox 2, sandbox 3, finish, ");
}

TEST_CASE("the statistics tell a full queue from a dead engine, and count warm hits") {
    auto config = without_spares();
    config.admission.max_running = 1;
    config.admission.max_queued = 1;
    memory_rig host{config};
    host.engine->choose_fault = [](step) { return fault::error; };
    host.run(reuse_run(""));
    host.engine->choose_fault = [](step) { return fault::none; };
    host.run_for(1min);
    host.begin_run(reuse_run("sleep:10"));
    const auto second = host.begin_run(reuse_run(""));
    host.run(reuse_run(""));
    host.finish(second);
    host.run(reuse_run(""));

    const auto counted = host.runner.stats();
    CHECK((counted.errors == std::map<std::string, std::uint64_t>{{"engine_unavailable", 1}, {"queue_full", 1}}));
    const auto text = to_prometheus(counted);
    CHECK_HAS(text, "cofferdam_run_errors_total{code=\"queue_full\"} 1\n");
    CHECK_HAS(text, "cofferdam_warm_hits_total 2\n");
    CHECK_HAS(text, "cofferdam_warm_misses_total 1\n");
}

TEST_CASE_FIXTURE(memory_rig, "with throw_with_cause, an exception has the cause and the result") {
    run_coroutine(*this, await_with_causes(runner));
}

TEST_CASE_FIXTURE(memory_rig, "an operation takes a token in place of its optional argument") {
    run_coroutine(*this, await_with_tokens_alone(runner));
    CHECK(run(fresh_run(""))->code == errc::shut_down);
}

TEST_CASE("option groups take designated initialisers without a warning") {
    auto config = without_spares();
    config.admission = {.max_running = 1};
    config.pool = {.max_starting = 1};
    config.policy = {.gate_timeout = 1s};
    config.network = {.max_connections = 1};
    config.kubernetes = {.cpu_request = 1};
    CHECK(memory_rig{config}.stdout_of(fresh_run("say:1")) == "1");
}

TEST_CASE("with_script keeps the tenant, and require_tenant refuses a request that has lost it") {
    auto config = without_spares();
    config.require_tenant = true;
    memory_rig host{config};
    const auto model = request::python("").isolation(isolation::reuse).tenant("a").timeout(1s);
    CHECK(host.stdout_of(model.with_script("name")) == "c1");
    CHECK(host.stdout_of(model.with_script("name").tenant("b")) == "c2");
    CHECK(host.run(model.with_script("sleep:5000"))->elapsed == 1s);
    CHECK_FALSE(model.with_script("x").with_argv({"y"}).values().script);
    CHECK_FALSE(model.with_argv({"y"}).values().warm_python);
    CHECK(model.with_script("x").with_python("y").values().tenant == "a");
    for (const auto mode : {isolation::reuse, isolation::clean}) {
        CHECK_HAS(host.run(fresh_run("").isolation(mode))->value.error, "require_tenant");
    }
    CHECK(host.stdout_of(fresh_run("name")) == "c3");
}
