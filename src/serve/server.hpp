#pragma once

#include "serve/methods.hpp"

namespace cofferdam::serve {

/// Serves a runner over JSON-RPC, without doing any I/O.
///
/// Lifetimes: it must outlive its calls.
/// Thread safety: use it from the one thread that runs the runner's executor.
class server final : public rpc::endpoint {
public:
    server(runner& commands, configuration config, rpc::message_sink send);

    void receive(const rpc::incoming_message& message) override;
    [[nodiscard]] std::size_t busy() const override { return calls_.size(); }
    void cancel_all() override;

private:
    void on_request(std::string_view name, const boost::json::value& params, const rpc::responder& respond);
    void on_notification(std::string_view name, const boost::json::value& params);
    /// Refuses a call at the limits. Pausing the input instead would hold back the `cancel` that could make room.
    void check_room(const method& called) const;

    session state_;
    rpc::dispatcher dispatcher_;
    std::map<std::string_view, method> methods_;
    std::map<std::string, std::shared_ptr<call>> calls_; ///< By id, as JSON.
    std::size_t call_bytes_ = 0;                         ///< The total size of `calls_`.
    std::size_t incoming_bytes_ = 0;                     ///< The size of each call in the message being received.
    std::uint64_t notifications_ = 0;
};

} // namespace cofferdam::serve
