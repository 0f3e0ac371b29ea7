#pragma once

#include "memory/memory_engine.hpp"
#include "testing/shell.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>

namespace testing {

using namespace std::chrono_literals;

/// Runs a context on one thread, on a clock that jumps to the next deadline whenever nothing else can happen.
class simulation : public simulated_time {
public:
    [[nodiscard]] clock::time_point now() const noexcept override { return now_; }
    void call_at(clock::time_point time, std::function<void()> action) override {
        alarms_.emplace(time, std::move(action));
    }

    /// Fails if `done` does not hold within a simulated day.
    void run_until(const std::function<bool()>& done);
    void run_for(clock::duration time);

    asio::io_context context{1};

private:
    clock::time_point now_{std::chrono::hours{1}};
    std::multimap<clock::time_point, std::function<void()>> alarms_;
};

/// An operation that is under way, and then what it completed with.
template <class Value>
struct completion {
    Value value;
    error_code code;
    int count = 0;
    clock::duration elapsed{};
    asio::cancellation_signal cancellation;
};

template <class Value>
using shared_completion = std::shared_ptr<completion<Value>>;

/// Makes a runner on a new `memory_engine`, and stores that in `made`.
runner make_memory_runner(asio::io_context& context, options config, std::shared_ptr<memory_engine>& made,
                          std::shared_ptr<policy::gate> gate = policy::allow_all());

/// Options that start no spare containers, so that a test can count containers.
options without_spares();

/// A runner on the in-memory engine and simulated time. At the end it shuts down with the faults turned off, and checks
/// that nothing is left and that the host has kept to the protocol.
class memory_rig : public simulation {
public:
    explicit memory_rig(options config = without_spares(), std::shared_ptr<policy::gate> gate = policy::allow_all())
        : runner(make_memory_runner(context, std::move(config), engine, std::move(gate))) {}
    ~memory_rig() override;

    /// Starts a deferred operation.
    template <class Value, class Deferred>
    static shared_completion<Value> begin(Deferred deferred) {
        auto done = std::make_shared<completion<Value>>();
        std::move(deferred)(asio::bind_cancellation_slot(done->cancellation.slot(),
                                                         [done, began = clock::now()](error_code code, Value value) {
                                                             done->value = std::move(value);
                                                             done->code = code;
                                                             done->elapsed = clock::now() - began;
                                                             CHECK(++done->count == 1);
                                                         }));
        return done;
    }

    template <class Value>
    shared_completion<Value> finish(shared_completion<Value> done) {
        run_until([&] { return done->count > 0; });
        return done;
    }

    /// Starts a deferred operation and waits for it.
    template <class Value, class Deferred>
    shared_completion<Value> get(Deferred deferred) {
        return finish(begin<Value>(std::move(deferred)));
    }

    shared_completion<result> begin_run(request req) { return begin<result>(runner.async_run(std::move(req))); }
    shared_completion<result> run(request req) { return finish(begin_run(std::move(req))); }
    /// Returns the stdout of a run that must succeed.
    std::string stdout_of(request req);
    error_code shut_down(shutdown_mode mode);

    /// Has the engine fail once, the next time that it reaches `where`.
    void fail_once(step where, fault how);
    /// Returns the engine's history since the last call, joined by commas.
    std::string take_history();

    std::shared_ptr<memory_engine> engine;
    cofferdam::runner runner;
};

request fresh_run(std::string script);
request reuse_run(std::string script);

} // namespace testing
