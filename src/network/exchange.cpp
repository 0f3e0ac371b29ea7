#include "network/exchange.hpp"

#include "network/message.hpp"

namespace cofferdam::network {
namespace {

/// Writes `part` and then all that `source` sends to `destination`, and ends that stream.
awaitable<void> forward_stream(byte_stream& source, byte_stream& destination, std::string part) {
    do {
        co_await destination.write(part);
        part = co_await source.read();
    } while (!part.empty());
    destination.end();
}

/// One request and its response, or one CONNECT, between a command and a server.
class exchange : public std::enable_shared_from_this<exchange> {
public:
    exchange(const executor& strand, std::shared_ptr<const exchange_context> context,
             std::shared_ptr<connection> client)
        : strand_(strand), context_(std::move(context)), client_(std::move(client)),
          server_(strand, context_->name_resolver, *context_->roots),
          request_(*client_, context_->limits.max_header_bytes) {}

    /// Relays the request and the response. It throws `refusal` only before any response has reached the client.
    awaitable<void> relay(protocol::service service) {
        spawn(strand_, close_when_abandoned(shared_from_this()),
              [self = shared_from_this()](const failure&) { self->close(); });
        co_await request_.read_head();
        auto& head = request_.head();
        const auto routed = service == protocol::service::api
                                ? context_->router.to_api(head.method_string(), head.target(),
                                                          head[http::field::authorization], context_->is_valid_token)
                                : context_->router.by_proxy(head.method_string(), head.target());
        if (boost::beast::iequals(head[http::field::upgrade], "websocket")) {
            throw refusal{501, "a WebSocket passes only through CONNECT"};
        }
        co_await server_.connect(routed, context_->router.hosts(), context_->limits.connect_timeout);
        if (routed.raw) {
            co_await client_->write("HTTP/1.1 200 Connection established\r\n\r\n");
            start_upload(forward_stream(*client_, server_, request_.take_unparsed()));
            co_await forward_stream(server_, *client_, {});
            co_await upload_.join();
            co_return;
        }
        if (boost::beast::iequals(head[http::field::expect], "100-continue")) {
            co_await client_->write("HTTP/1.1 100 Continue\r\n\r\n");
        }
        head.target(routed.target);
        const auto text = request_.head_for_next_hop(routed.fields);
        co_await server_.write(text);
        // The body is sent concurrently, because the response may begin before the request is complete.
        start_upload(request_.forward_body(server_));
        co_await forward_response(head.method() == http::verb::head, service);
    }

private:
    /// Relays the final response, and drops the informational (1xx) responses before it.
    awaitable<void> forward_response(bool no_body, protocol::service service) {
        for (std::string buffered;;) {
            message<false> response{server_, context_->limits.max_header_bytes, std::move(buffered)};
            try {
                co_await response.read_head(no_body);
            } catch (const disconnected&) {
                throw refusal{502, "the server closed the connection without an answer"};
            }
            if (response.head().result_int() >= 200) {
                if (const auto location = response.head()[http::field::location];
                    !location.empty() && service == protocol::service::api) {
                    response.head().set(http::field::location, context_->router.rewrite_location(location));
                }
                const auto text = response.head_for_next_hop();
                co_await client_->write(text);
                co_await response.forward_body(*client_);
                co_return;
            }
            buffered = response.take_unparsed();
        }
    }

    void start_upload(awaitable<void> work) {
        upload_ = background_task{strand_, upload(shared_from_this(), std::move(work))};
    }

    static awaitable<void> upload(std::shared_ptr<exchange> self, awaitable<void> work) {
        try {
            co_await std::move(work);
        } catch (...) {
            // The server must not wait for the rest of the request. Its response is still relayed.
            self->server_.end();
        }
    }

    static awaitable<void> close_when_abandoned(std::shared_ptr<exchange> self) {
        co_await self->client_->wait_until_abandoned();
        self->close();
    }

    void close() {
        client_->abort();
        server_.close();
    }

    executor strand_;
    std::shared_ptr<const exchange_context> context_;
    std::shared_ptr<connection> client_;
    upstream server_;
    message<true> request_;
    background_task upload_;
};

} // namespace

awaitable<void> serve(std::shared_ptr<const exchange_context> context, std::shared_ptr<connection> client,
                      protocol::service service) {
    const auto strand = co_await asio::this_coro::executor;
    auto final_event = protocol::tunnel_event::close;
    try {
        std::optional<refusal> refused;
        try {
            const auto current = std::make_shared<exchange>(strand, context, client);
            co_await current->relay(service);
        } catch (const refusal& thrown) {
            refused = thrown;
        }
        if (refused && !client->aborted()) {
            co_await context->on_refusal(refused->reason);
            const auto text = refusal_response(*refused);
            co_await client->write(text);
        }
    } catch (...) {
        // The client gets a reset, so that it cannot mistake a partial response for a complete one.
        final_event = protocol::tunnel_event::abort;
    }
    client->finish(final_event);
}

} // namespace cofferdam::network
