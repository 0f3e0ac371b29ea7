#pragma once

#include "base/json_writer.hpp"
#include "rpc/json_rpc.hpp"

#include <cofferdam/detail/initiation.hpp>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>

namespace cofferdam::serve {

/// Returns the JSON-RPC error for one of the library's. An empty `cause` stands for the code's own message.
rpc::call_error to_call_error(error_code error, const std::string& cause = {}, const std::string& approval_id = {});

/// Returns a JSON object with one member, whose value is JSON already.
std::string object_with(std::string_view name, std::string_view json);

/// Returns the object with `bytes` as its further member `data`.
rpc::message with_data(json_object fields, std::string bytes);

/// A request that has not been answered yet. Call exactly one of `succeed` and `fail`, or pass one handler to an
/// operation of the library. The client's `cancel` reaches that operation.
class call : public std::enable_shared_from_this<call> {
public:
    call(rpc::responder respond, rpc::call_table& calls) : respond_(std::move(respond)), calls_(calls) {}

    /// Adds the call to the table, until it is answered. Throws `rpc::call_error` if its id is taken.
    void enter(std::size_t bytes);

    /// Calls `action`, and fails with the refusal that it throws.
    void attempt(const std::function<void()>& action) const;
    /// Has `succeed` pass its result to `next`, which then answers in its place. It is kept until then.
    void intercept(std::function<void(rpc::message)> next) { interceptor_ = std::move(next); }
    [[nodiscard]] bool is_cancelled() const { return is_cancelled_; }

    void succeed(rpc::message result = "null") const;
    void fail(const rpc::call_error& error) const;
    /// Succeeds with null, unless there is an error.
    void finish(error_code error) const;

    /// Returns a completion handler that leaves the answer to `answer`.
    template <class... Values>
    detail::handler<Values...> handler(std::function<void(const call&, error_code, Values...)> answer) {
        return boost::asio::bind_cancellation_slot(
            cancellation_.slot(),
            [self = shared_from_this(), answer = std::move(answer)](error_code error, Values... values) {
                try {
                    answer(*self, error, std::move(values)...);
                } catch (const std::bad_alloc&) {
                    self->fail(rpc::out_of_memory_error());
                }
            });
    }

    /// Returns a completion handler that answers with the error and the report's cause, or else with `to_json(report)`.
    template <class Report>
    detail::handler<Report> report_handler(std::function<std::string(const Report&)> to_json) {
        return handler<Report>(
            {[to_json = std::move(to_json)](const call& self, error_code error, const Report& report) {
                error ? self.fail(to_call_error(error, report.error)) : self.succeed(to_json(report));
            }});
    }

private:
    rpc::responder respond_;
    rpc::call_table& calls_;
    rpc::call_table::handle entry_;
    boost::asio::cancellation_signal cancellation_;
    bool is_cancelled_ = false;
    mutable std::function<void(rpc::message)> interceptor_;
};

} // namespace cofferdam::serve
