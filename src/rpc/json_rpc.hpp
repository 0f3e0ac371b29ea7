#pragma once

// The server's side of JSON-RPC 2.0: ids, errors, responses and batches. Nothing here does any I/O.

#include "base/bounded_json.hpp"
#include "rpc/line_splitter.hpp"

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace cofferdam::rpc {

/// The error codes that JSON-RPC defines.
namespace codes {
inline constexpr int parse_error = -32700;
inline constexpr int invalid_request = -32600;
inline constexpr int method_not_found = -32601;
inline constexpr int invalid_params = -32602;
inline constexpr int server_error = -32000;
} // namespace codes

/// The `error` member of a response. A request handler throws it to reject its request.
struct call_error {
    int code;
    std::string message;
    boost::json::object data = {}; ///< Omitted if it is empty.
};

/// The error for a call whose request or result does not fit in memory.
call_error out_of_memory_error();

inline constexpr std::string_view null_id = "null";

/// Returns an id as JSON, or `null_id` unless it is a string or a number. `written_id` is `parsed_json::written_id`,
/// which preserves a number that a double would round.
std::string id_to_json(const boost::json::value& id, const std::string& written_id = {});

/// Returns the id among the first members of an object that cannot be parsed whole, or `null_id`.
std::string id_near_start(std::string_view message);

/// Takes each outgoing message, which contains no line break.
using message_sink = std::function<void(std::string message)>;

/// One line of input, parsed.
struct incoming_message {
    parsed_json json;
    std::size_t size = 0; ///< The length of the line in bytes.
    std::string error;    ///< Why the line could not be parsed, if it could not.
    std::string error_id; ///< The id to report that under, as JSON.

    /// Returns each call's share of `size`, which is all of it unless the message is a batch.
    [[nodiscard]] std::size_t size_of_each_call() const;
};

/// Parses a line. A long one takes a while, so this may be called on a thread of its own.
incoming_message parse_message(const input_line& line, std::size_t max_depth);

class response_group;

/// Answers one request. Call exactly one of `succeed`, `fail` and `discard`, once among all copies of the object.
class responder {
public:
    responder(std::string id, std::shared_ptr<response_group> group) : id_(std::move(id)), group_(std::move(group)) {}

    /// Returns a responder that sends nothing, for a notification that is handled as a request is.
    static responder silent();

    /// Returns the request's id, as JSON.
    [[nodiscard]] const std::string& id() const { return id_; }

    /// Sends a result, which must be JSON already. If memory runs out, it sends an error instead.
    void succeed(std::string_view result_json) const;
    void fail(const call_error& error) const;
    /// Sends no response, as for a request that the client has cancelled.
    void discard() const;

private:
    std::string id_;
    std::shared_ptr<response_group> group_;
};

/// Returns a request of the server's own, or a notification if `id` is empty.
std::string request_text(std::string_view id, std::string_view method, const boost::json::object& params);

/// Validates incoming messages, and passes their requests, notifications and responses to handlers.
///
/// Thread safety: use it and its responders from one thread.
class dispatcher {
public:
    /// `params` is an object or null. The handler either throws `call_error`, or uses `respond` now or later.
    using request_handler =
        std::function<void(std::string_view method, const boost::json::value& params, const responder& respond)>;
    /// `params` may be any value, because a notification cannot be rejected.
    using notification_handler = std::function<void(std::string_view method, const boost::json::value& params)>;

    /// `result` is null if the response is an error.
    using response_handler = std::function<void(const std::string& id, const boost::json::value& result)>;

    dispatcher(message_sink send, request_handler on_request, notification_handler on_notification);

    /// Sets whether a message may be an array of requests, whose responses are sent together. By default it may not.
    void allow_batches(bool allowed) { batches_allowed_ = allowed; }

    /// Sets whether an error whose id is unknown has no id. By default it has the id null.
    void omit_null_ids(bool omitted) { omits_null_ids_ = omitted; }
    /// Without this handler, incoming responses are ignored.
    void on_response(response_handler handler) { on_response_ = std::move(handler); }

    void receive(const incoming_message& message) const;

private:
    void dispatch(const boost::json::value& message, const std::string& ambiguity, const responder& respond) const;

    message_sink send_;
    request_handler on_request_;
    notification_handler on_notification_;
    response_handler on_response_;
    bool batches_allowed_ = false;
    bool omits_null_ids_ = false;
};

/// What a transport needs of a server.
class endpoint {
public:
    endpoint() = default;
    endpoint(const endpoint&) = delete;
    endpoint& operator=(const endpoint&) = delete;
    virtual ~endpoint() = default;

    virtual void receive(const incoming_message& message) = 0;
    /// Returns the number of calls that have not ended, including cancelled ones.
    [[nodiscard]] virtual std::size_t busy() const = 0;
    /// Cancels all calls. Their responses are still sent.
    virtual void cancel_all() = 0;
    /// Says that no more messages will come, so that no call waits for one.
    virtual void on_input_end() {}

    /// Sets a function to call after each call has ended, which may be without a message.
    void on_call_end(std::function<void()> action) { on_call_end_ = std::move(action); }

protected:
    std::function<void()> on_call_end_;
};

} // namespace cofferdam::rpc
