#pragma once

// The server's side of JSON-RPC 2.0: ids, errors, responses and batches. Nothing here does any I/O.

#include "base/bounded_json.hpp"
#include "rpc/endpoint.hpp"

#include <functional>
#include <memory>
#include <optional>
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

class response_group;

/// Answers one request. Call exactly one of `succeed`, `fail` and `discard`, once among all copies of the object.
class responder {
public:
    responder(std::string id, std::shared_ptr<response_group> group) : id_(std::move(id)), group_(std::move(group)) {}

    /// Returns a responder that sends nothing, for a notification that is handled as a request is.
    static responder silent();

    /// Returns the request's id, as JSON.
    [[nodiscard]] const std::string& id() const { return id_; }

    /// Sends a result. If memory runs out, it sends an error instead.
    void succeed(message result) const;
    void fail(const call_error& error) const;
    /// Sends no response, as for a request that the client has cancelled.
    void discard() const;

private:
    std::string id_;
    std::shared_ptr<response_group> group_;
};

/// Returns a request of the server's own, or a notification if `id` is empty.
std::string request_text(std::string_view id, std::string_view method, const boost::json::object& params);

/// An endpoint that validates JSON-RPC messages, and passes their requests, notifications and responses to a subclass.
class json_rpc_server : public endpoint {
public:
    explicit json_rpc_server(message_sink send) : send_(std::move(send)) {}

    std::function<void()> parse(input_line line, std::size_t max_depth) final;

    /// A longer array of requests is refused whole.
    std::size_t max_batch = SIZE_MAX;

protected:
    /// `params` is an object or null. This either throws `call_error`, or uses `respond` now or later.
    virtual void on_request(std::string_view method, const boost::json::value& params, const responder& respond) = 0;
    /// `params` may be any value, because a notification cannot be rejected.
    virtual void on_notification(std::string_view method, const boost::json::value& params) = 0;
    /// `result` is null if the response is an error.
    virtual void on_response(const std::string& /*id*/, const boost::json::value& /*result*/) {}
    /// Called by `parse` for the params of a long message, to move their bulk data to `parts` off the event loop.
    virtual void detach_data(std::string_view /*method*/, boost::json::object& /*params*/,
                             std::vector<std::string>& /*parts*/) const {}

    const message_sink send_;
    /// Whether a message may be an array of requests, whose responses are sent together.
    bool allows_batches_ = false;
    /// Whether an error whose id is unknown has no id, in place of the id null.
    bool omits_null_ids_ = false;
    /// The size of the call that is being received, which in a batch is its share of the line.
    std::size_t incoming_bytes_ = 0;
    /// The parts of the message that is being received, until a call takes them.
    std::vector<std::optional<std::string>> incoming_parts_;

private:
    void refuse_whole(std::string id, const call_error& error) const;
    void receive(const parsed_json& message, std::size_t size);
    void detach_data_of(boost::json::value& message, std::vector<std::string>& parts) const;
    void dispatch(const boost::json::value& message, const std::string& ambiguity, const responder& respond);
};

} // namespace cofferdam::rpc
