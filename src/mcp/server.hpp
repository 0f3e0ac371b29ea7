#pragma once

#include "rpc/json_rpc.hpp"

#include <cofferdam/tools.hpp>

#include <boost/asio/cancellation_signal.hpp>

namespace cofferdam::mcp {

/// Serves a registry's tools over the Model Context Protocol, without doing any I/O. It supports both the stateless
/// revision, in which each request names its version, and the revisions that begin with `initialize`.
///
/// Lifetimes: it must outlive its tool calls.
/// Thread safety: use it from the one thread that runs the registry's executor.
class server {
public:
    server(tools::registry tools, std::string version, rpc::message_sink send);
    server(const server&) = delete;
    server& operator=(const server&) = delete;

    void receive(std::string_view message, std::size_t max_depth = 32) { dispatcher_.receive(message, max_depth); }
    /// Sends a parse error for a message that could not be read at all.
    void reject(std::string_view cause) { dispatcher_.reject(cause); }

    /// Returns the number of tool calls that have not ended, including cancelled ones.
    [[nodiscard]] std::size_t busy() const { return busy_; }
    /// Sets a function to call after each tool call has ended. A call that the client cancelled ends without a message.
    void on_call_end(std::function<void()> action) { on_call_end_ = std::move(action); }
    /// Cancels all tool calls. Their responses are still sent.
    void cancel_all();

private:
    struct running_call {
        boost::asio::cancellation_signal cancellation;
        bool cancelled_by_client = false;
    };

    void on_request(std::string_view method, const boost::json::value& params, const rpc::responder& respond);
    void on_notification(std::string_view method, const boost::json::value& params);
    boost::json::object initialize(const boost::json::value& params);
    void call_tool(const boost::json::value& params, const rpc::responder& respond, bool stateless);
    void send_result(const rpc::responder& respond, boost::json::object result, bool stateless) const;
    [[nodiscard]] boost::json::object identity() const;

    tools::registry tools_;
    std::string version_;
    rpc::dispatcher dispatcher_;
    std::string negotiated_revision_;                            ///< Empty until `initialize`.
    std::map<std::string, std::shared_ptr<running_call>> calls_; ///< By id, as JSON.
    std::size_t busy_ = 0;
    std::function<void()> on_call_end_;
};

} // namespace cofferdam::mcp
