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

inline constexpr std::string_view null_id = "null";

/// Returns an id as JSON, or `null_id` unless it is a string or a number. `written_id` is `parsed_json::written_id`,
/// which preserves a number that a double would round.
std::string id_to_json(const boost::json::value& id, const std::string& written_id = {});

/// Takes each outgoing message, which contains no line break.
using message_sink = std::function<void(std::string message)>;

/// One line of input, parsed.
struct incoming_message {
    parsed_json json;
    std::size_t size = 0;       ///< The length of the line in bytes.
    std::string error_response; ///< The answer to send if the line is not JSON.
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

    /// Sends a result, which must be JSON already.
    void succeed(std::string_view result_json) const;
    void fail(const call_error& error) const;
    /// Sends no response, as for a request that the client has cancelled.
    void discard() const;

private:
    std::string id_;
    std::shared_ptr<response_group> group_;
};

/// Validates incoming messages, and passes their requests and notifications to handlers. Incoming responses are
/// ignored.
///
/// Thread safety: use it and its responders from one thread.
class dispatcher {
public:
    /// `params` is an object or null. The handler either throws `call_error`, or uses `respond` now or later.
    using request_handler =
        std::function<void(std::string_view method, const boost::json::value& params, const responder& respond)>;
    /// `params` may be any value, because a notification cannot be rejected.
    using notification_handler = std::function<void(std::string_view method, const boost::json::value& params)>;

    dispatcher(message_sink send, request_handler on_request, notification_handler on_notification);

    /// Sets whether a message may be an array of requests, whose responses are sent together. By default it may not.
    void allow_batches(bool allowed) { batches_allowed_ = allowed; }

    void receive(const incoming_message& message) const;

private:
    void dispatch(const boost::json::value& message, const responder& respond) const;

    message_sink send_;
    request_handler on_request_;
    notification_handler on_notification_;
    bool batches_allowed_ = false;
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

    /// Sets a function to call after each call has ended, which may be without a message.
    void on_call_end(std::function<void()> action) { on_call_end_ = std::move(action); }

protected:
    std::function<void()> on_call_end_;
};

} // namespace cofferdam::rpc
