#pragma once

#include "mcp/tool_calls.hpp"

namespace cofferdam::mcp {

/// Serves a registry's tools over the Model Context Protocol, without doing any I/O. It supports both the stateless
/// revision, in which each request names its version, and the revisions that begin with `initialize`.
///
/// Lifetimes: it must outlive its tool calls.
/// Thread safety: use it from the one thread that runs the registry's executor.
class server final : public rpc::endpoint {
public:
    server(tools::registry tools, std::string version, rpc::message_sink send, configuration config = {});

    void receive(const rpc::incoming_message& message) override;
    [[nodiscard]] std::size_t busy() const override { return calls_.busy(); }
    void on_input_end() override { calls_.stop_asking(); }
    void cancel_all() override { calls_.cancel_all(); }

private:
    void on_request(std::string_view method, const boost::json::value& params, const rpc::responder& respond);
    void on_notification(std::string_view method, const boost::json::value& params);
    boost::json::object initialize(const boost::json::value& params);
    void call_tool(const boost::json::value& params, const rpc::responder& respond, bool stateless);
    void send_result(const rpc::responder& respond, boost::json::object result, bool stateless) const;
    [[nodiscard]] boost::json::object list_tools(bool stateless) const;
    [[nodiscard]] boost::json::object with_introduction(boost::json::object result) const;
    [[nodiscard]] boost::json::object identity() const;

    tools::registry tools_;
    std::string version_;
    std::string instructions_;
    tool_calls calls_;
    rpc::dispatcher dispatcher_;
    std::string negotiated_revision_; ///< Empty until `initialize`.
    bool client_can_elicit_ = false;  ///< As it has said in `initialize`.
    std::size_t incoming_bytes_ = 0;  ///< The size of the request that is being dispatched.
};

} // namespace cofferdam::mcp
