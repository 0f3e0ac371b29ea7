#pragma once

#include "testing/shell.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam {

inline std::ostream& operator<<(std::ostream& text, status value) {
    return text << to_string(value);
}

} // namespace cofferdam

namespace testing {

using namespace cofferdam;
using namespace std::chrono_literals;
namespace asio = boost::asio;

/// A run under way, and then its end.
struct outcome : result {
    error_code code;
    int completions = 0;
    asio::cancellation_signal cancellation;

    void cancel(asio::cancellation_type level = asio::cancellation_type::terminal) { cancellation.emit(level); }
};
using outcome_ptr = std::shared_ptr<outcome>;

/// What an operation completed with.
template <class Value>
struct operation_result : Value {
    error_code code;

    Value take_value() && { return std::move(static_cast<Value&>(*this)); }
};

/// Of a run that must have succeeded.
std::string stdout_of(const outcome_ptr& done);

/// For the engine under test, with no spares, so that containers can be counted.
options test_options();

request fresh(std::string script);
request reused(std::string script);

/// The names of this process's containers, a line each, by the engine's account.
std::string own_containers();

/// A runner on a real engine. At the end it shuts down, and checks that no container is left.
class rig {
public:
    explicit rig(options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all());
    rig(const rig&) = delete;
    rig& operator=(const rig&) = delete;
    ~rig();

    outcome_ptr begin(request req);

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

    /// Starts a deferred operation, and waits for it.
    template <class Value, class Deferred>
    operation_result<Value> get(Deferred operation) {
        std::optional<operation_result<Value>> received;
        std::move(operation)(
            [&](error_code error, Value value) { received = operation_result<Value>{std::move(value), error}; });
        CHECK_FALSE(received.has_value());
        until([&] { return received.has_value(); });
        return *std::move(received);
    }

    outcome_ptr finish(outcome_ptr run);
    outcome_ptr run(request req) { return finish(begin(std::move(req))); }
    /// The stdout of a run that must succeed.
    std::string run_stdout(request req) { return stdout_of(run(std::move(req))); }
    container_report prewarm(request template_request, std::size_t count);

    /// Runs the loop until `done` holds. Fails if that takes two minutes.
    void until(const std::function<bool()>& done);
    void until_exists(const std::string& path);
    void run_for(std::chrono::milliseconds time);
    /// Runs the loop until no container is starting, busy or being removed.
    void settle();
    void await(asio::awaitable<void> task);

    asio::io_context context;
    cofferdam::runner runner;
    error_code expected_shutdown;
};

} // namespace testing
