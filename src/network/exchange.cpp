#include "network/exchange.hpp"

#include "network/message.hpp"

namespace cofferdam::network {
namespace {

using event_kind = protocol::tunnel_event::kinds;

awaitable<void> pass_bytes(byte_stream& from, byte_stream& to, std::string part) {
    do {
        co_await to.write(part);
        part = co_await from.read();
    } while (!part.empty());
    to.end();
}

class exchange : public std::enable_shared_from_this<exchange> {
public:
    exchange(const executor& strand, std::shared_ptr<const terms> given, std::shared_ptr<connection> client)
        : strand_(strand), terms_(std::move(given)), client_(std::move(client)), server_(strand),
          request_(*client_, terms_->limits.max_header_bytes), uploaded_(strand) {}

    /// Throws `refusal` only before anything of the server's has reached the client.
    awaitable<void> relay(protocol::service which) {
        spawn(strand_, hang_up_in_the_end(shared_from_this()));
        co_await request_.read_head();
        auto& head = request_.head();
        const auto way = which == protocol::service::api
                             ? terms_->ways.to_api(head.method_string(), head.target(),
                                                   head[http::field::authorization], terms_->is_good_token)
                             : terms_->ways.by_proxy(head.method_string(), head.target());
        if (boost::beast::iequals(head[http::field::upgrade], "websocket")) {
            throw refusal{501, "a WebSocket passes only through CONNECT"};
        }
        co_await server_.connect(way, terms_->ways.hosts(), *terms_->roots, terms_->limits.connect_timeout);
        if (way.raw) {
            co_await client_->write("HTTP/1.1 200 Connection established\r\n\r\n");
            spawn(strand_, upload(shared_from_this(), pass_bytes(*client_, server_, request_.take_rest())));
            co_await pass_bytes(server_, *client_, {});
            while (uploading_) {
                co_await uploaded_.wait();
            }
            co_return;
        }
        if (boost::beast::iequals(head[http::field::expect], "100-continue")) {
            co_await client_->write("HTTP/1.1 100 Continue\r\n\r\n");
        }
        head.target(way.target);
        const auto text = request_.head_for_next_hop(way.fields);
        co_await server_.write(text);
        // Beside the answer, which may begin before the request is whole.
        spawn(strand_, upload(shared_from_this(), request_.pass_body(server_)));
        co_await pass_answer(head.method() == http::verb::head, which);
    }

private:
    awaitable<void> pass_answer(bool no_body, protocol::service which) {
        for (std::string early;;) {
            message<false> answer{server_, terms_->limits.max_header_bytes, std::move(early)};
            try {
                co_await answer.read_head(no_body);
            } catch (const disconnected&) {
                throw refusal{502, "the server closed the connection without an answer"};
            }
            if (answer.head().result_int() >= 200) {
                if (const auto location = answer.head()[http::field::location];
                    !location.empty() && which == protocol::service::api) {
                    answer.head().set(http::field::location, terms_->ways.relocate(location));
                }
                const auto text = answer.head_for_next_hop();
                co_await client_->write(text);
                co_await answer.pass_body(*client_);
                co_return;
            }
            early = answer.take_rest();
        }
    }

    static awaitable<void> upload(std::shared_ptr<exchange> self, awaitable<void> work) {
        try {
            co_await std::move(work);
        } catch (...) {
            // The server must not wait for the rest. What it has answered is still passed on.
            self->server_.end();
        }
        self->uploading_ = false;
        self->uploaded_.notify();
    }

    static awaitable<void> hang_up_in_the_end(std::shared_ptr<exchange> self) {
        co_await self->client_->await_silence();
        self->client_->abort();
        self->server_.close();
    }

    executor strand_;
    std::shared_ptr<const terms> terms_;
    std::shared_ptr<connection> client_;
    upstream server_;
    message<true> request_;
    bool uploading_ = true;
    event uploaded_;
};

} // namespace

awaitable<void> serve(std::shared_ptr<const terms> given, std::shared_ptr<connection> client, protocol::service which) {
    const auto strand = co_await asio::this_coro::executor;
    auto last_word = event_kind::close;
    try {
        std::optional<refusal> refused;
        try {
            const auto one = std::make_shared<exchange>(strand, given, client);
            co_await one->relay(which);
        } catch (const refusal& why) {
            refused = why;
        }
        if (refused && !client->aborted()) {
            co_await given->on_refusal(refused->reason);
            const auto text = answer_for(*refused);
            co_await client->write(text);
        }
    } catch (...) {
        // A reset, so that half an answer does not pass for a whole one.
        last_word = event_kind::abort;
    }
    client->finish(last_word);
}

} // namespace cofferdam::network
