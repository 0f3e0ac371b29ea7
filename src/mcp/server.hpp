#pragma once

#include <cofferdam/tools.hpp>

#include <boost/asio/cancellation_signal.hpp>

namespace cofferdam::mcp {

/// The Model Context Protocol over a registry, a message at a time. It serves both the revisions in which each request
/// names its version, and those that begin with `initialize`. It does no I/O, and is for one thread.
class server {
public:
    /// `send` gets each message, without a line break. This must outlive its calls.
    server(tools::registry tools, std::string version, std::function<void(std::string)> send);

    void receive(std::string_view message, std::size_t max_depth = 32);
    /// For a message that could not be read at all.
    void reject(std::string_view cause);

    /// Calls that have not ended, cancelled ones too.
    [[nodiscard]] std::size_t busy() const { return busy_; }
    /// Their answers are still sent.
    void cancel_all();

private:
    class outbox;
    struct call {
        boost::asio::cancellation_signal cancellation;
        bool wanted = true;
    };
    struct request {
        std::string id; ///< As JSON.
        bool stateless = false;
        std::shared_ptr<outbox> reply_to;
    };

    void handle(const boost::json::value& message, const std::string& written_id,
                const std::shared_ptr<outbox>& reply_to);
    void dispatch(std::string_view method, const boost::json::value& params, request asked);
    boost::json::object initialize(const boost::json::value& params);
    void call_tool(const boost::json::value& params, const request& asked);
    void answer(const request& asked, boost::json::object result) const;
    [[nodiscard]] boost::json::object identity() const;

    tools::registry tools_;
    std::string version_;
    std::function<void(std::string)> send_;
    std::string negotiated_; ///< Empty until `initialize`.
    std::map<std::string, std::shared_ptr<call>> calls_;
    std::size_t busy_ = 0;
};

} // namespace cofferdam::mcp
