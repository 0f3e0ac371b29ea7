#pragma once

#include "serve/methods.hpp"

namespace cofferdam::serve {

/// Serves a runner over JSON-RPC.
class server final : public rpc::json_rpc_server {
public:
    /// `state` and `methods` must outlive it.
    server(session& state, const method_table& methods, rpc::message_sink send);

    void on_drained() override { state_.runner.wake_scheduler(); }
    void cancel_all() override;

private:
    void on_request(std::string_view name, const boost::json::value& params, const rpc::responder& respond) override;
    void on_notification(std::string_view name, const boost::json::value& params) override;
    void detach_data(std::string_view name, boost::json::object& params,
                     std::vector<std::string>& parts) const override;
    /// Refuses a call at the limits. Pausing the input instead would hold back the `cancel` that could make room.
    void check_room(const method& called) const;

    session& state_;
    const method_table& methods_;
};

} // namespace cofferdam::serve
