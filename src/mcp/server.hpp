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
class server final : public rpc::endpoint {
public:
    server(tools::registry tools, std::string version, rpc::message_sink send);

    void receive(const rpc::incoming_message& message) override { dispatcher_.receive(message); }
    [[nodiscard]] std::size_t busy() const override { return busy_; }
    void cancel_all() override;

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
};

} // namespace cofferdam::mcp
