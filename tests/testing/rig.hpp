#pragma once

#include "testing/shell.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam {

/// Lets doctest print a status by name.
inline std::ostream& operator<<(std::ostream& text, status value) {
    return text << to_string(value);
}

} // namespace cofferdam

namespace testing {

using namespace cofferdam;
using namespace std::chrono_literals;
namespace asio = boost::asio;

/// Tracks one run. The result and `code` are filled in when the run completes, which increments `completions`.
struct outcome : result {
    error_code code;
    int completions = 0;
    asio::cancellation_signal cancellation;

    void cancel(asio::cancellation_type level = asio::cancellation_type::terminal) { cancellation.emit(level); }
};
/// The test and the run's completion handler share the outcome.
using outcome_ptr = std::shared_ptr<outcome>;

/// Holds the value and the error code that an operation completed with.
template <class Value>
struct operation_result : Value {
    error_code code;

    /// Moves the value out, without the error code.
    Value take_value() && { return std::move(static_cast<Value&>(*this)); }
};

/// Returns the stdout of a finished run, which must have succeeded.
std::string stdout_of(const outcome_ptr& done);

/// Returns options for the engine under test. They allow no spare containers, so that tests can count containers.
options test_options();

/// Returns a request that runs `script` in a new container.
request fresh(std::string script);
/// Returns a request that runs `script` with `reuse` isolation, always for the same tenant.
request reused(std::string script);
/// Returns `req` with `clean` isolation and a tenant that no other request has.
request for_new_tenant(request req);
/// Returns a request that runs `script` so.
request cleaned(std::string script);

/// For a test whose command must get somewhere before a time limit. It calls `attempt` with a limit that doubles from
/// `first`, until that returns true to say that the command got there.
void with_enough_time(std::chrono::milliseconds first, const std::function<bool(std::chrono::milliseconds)>& attempt);

/// Asks the engine for the names of this process's containers, and returns one on each line.
std::string own_containers();

/// A test fixture that owns a runner on a real engine, and its event loop. The destructor shuts the runner down, and
/// checks that no container is left.
class rig {
public:
    explicit rig(options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all());
    rig(const rig&) = delete;
    rig& operator=(const rig&) = delete;
    ~rig();

    /// Starts a run, without waiting for it.
    outcome_ptr begin(request req);

    /// Starts a deferred operation that completes with a `result`, and checks that it completes only once.
    template <class Deferred>
    static outcome_ptr begin_deferred(Deferred operation) {
        auto run = std::make_shared<outcome>();
        std::move(operation)(
            asio::bind_cancellation_slot(run->cancellation.slot(), [run](error_code error, result received) {
                static_cast<result&>(*run) = std::move(received);
                run->code = error;
                CHECK(++run->completions == 1);
            }));
        return run;
    }

    /// Starts a deferred operation, and waits for it. Checks that it does not complete inline.
    template <class Value, class Deferred>
    operation_result<Value> get(Deferred operation) {
        std::optional<operation_result<Value>> received;
        std::move(operation)(
            [&](error_code error, Value value) { received = operation_result<Value>{std::move(value), error}; });
        CHECK_FALSE(received.has_value());
        until([&] { return received.has_value(); });
        return *std::move(received);
    }

    /// Waits until `run` completes, and returns it.
    outcome_ptr finish(outcome_ptr run);
    /// Starts a run, and waits for it.
    outcome_ptr run(request req) { return finish(begin(std::move(req))); }
    /// Runs a request, and returns its stdout. The run must succeed.
    std::string run_stdout(request req) { return stdout_of(run(std::move(req))); }
    /// Prewarms `count` containers for `template_request`, and waits for the report.
    container_report prewarm(request template_request, std::size_t count);

    /// Runs the loop until `done` holds. Fails if that takes two minutes.
    void until(const std::function<bool()>& done);
    /// Runs the loop until `path` exists on the host.
    void until_exists(const std::string& path);
    /// Runs the loop for `time`.
    void run_for(std::chrono::milliseconds time);
    /// Runs the loop until no container is starting, busy or being removed.
    void settle();
    /// Runs the loop until `task` ends, and rethrows its exception, if any.
    void await(asio::awaitable<void> task);

    asio::io_context context;
    cofferdam::runner runner;
    /// The destructor checks that the shutdown completes with this code.
    error_code expected_shutdown;
};

/// For tests that count containers. With room for two, a reset that a busy machine makes slow would start the second.
struct one_container_rig : rig {
    explicit one_container_rig(options settings = test_options()) : rig(with_one_container(std::move(settings))) {}

    static options with_one_container(options settings) {
        settings.pool.max_containers = 1;
        return settings;
    }
};

} // namespace testing
