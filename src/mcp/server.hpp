#pragma once

#include "mcp/tool_calls.hpp"

namespace cofferdam::mcp {

/// Serves a registry's tools over the Model Context Protocol. It supports both the stateless
/// revision, in which each request names its version, and the revisions that begin with `initialize`.
class server final : public rpc::json_rpc_server {
public:
    server(tools::registry tools, std::string version, rpc::message_sink send, configuration config = {});

    /// Continues as after an `initialize` that has agreed on `revision`. Returns false if no handshake gives that one.
    bool resume(std::string_view revision);

    void on_input_end() override { tool_calls_.stop_asking(); }

private:
    void on_request(std::string_view method, const boost::json::value& params, const rpc::responder& respond) override;
    void on_notification(std::string_view method, const boost::json::value& params) override;
    void on_response(const std::string& id, const boost::json::value& result) override {
        tool_calls_.on_response(id, result);
    }
    boost::json::object initialize(const boost::json::value& params);
    void call_tool(const boost::json::value& params, const rpc::responder& respond, bool stateless);
    void send_result(const rpc::responder& respond, boost::json::object result, bool stateless) const;
    [[nodiscard]] boost::json::object list_tools(bool stateless) const;
    [[nodiscard]] boost::json::object with_introduction(boost::json::object result) const;
    [[nodiscard]] boost::json::object identity() const;

    tools::registry tools_;
    std::string version_;
    std::string instructions_;
    request_check check_stateless_request_;
    tool_calls tool_calls_;
    std::string negotiated_revision_; ///< Empty until `initialize`.
    bool client_can_elicit_ = false;  ///< As it has said in `initialize`.
};

} // namespace cofferdam::mcp
