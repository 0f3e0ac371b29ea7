#include "serve/port_forward.hpp"

#include "base/async.hpp"
#include "base/with_error.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>

#include <optional>

namespace cofferdam::serve {
namespace {

using asio::ip::tcp;

/// Downloads are a fifth slower with a larger or smaller buffer.
constexpr std::size_t relay_buffer_size = 64UL << 10U;

/// A client that has gone looks like one that has only finished sending. This long after that, a silent server no
/// longer holds one of the sandbox's connections.
constexpr std::chrono::seconds half_closed_timeout{60};

/// One connection, at both of its ends. It closes when both directions have ended.
struct relay {
    explicit relay(tcp::socket accepted) : client(std::move(accepted)) {}

    /// Closes with a reset, so that the client takes no partial answer for a whole one.
    void abort() {
        error_code ignored;
        client.set_option(tcp::socket::linger{true, 0}, ignored);
        client.close(ignored);
        server.close();
    }

    tcp::socket client;
    port_stream server;
    std::optional<watchdog> silence; ///< Set once the client has finished sending.
    bool server_has_finished = false;

    void expect_server_soon() {
        silence.emplace(client.get_executor(), after(half_closed_timeout), [this] { abort(); });
    }
};

awaitable<void> relay_to_server(std::shared_ptr<relay> both) {
    const auto buffer = std::make_unique_for_overwrite<char[]>(relay_buffer_size);
    for (;;) {
        const auto [error, size] =
            co_await both->client.async_read_some(asio::buffer(buffer.get(), relay_buffer_size), with_error);
        if (error == asio::error::eof) {
            both->server.shutdown_send();
            both->expect_server_soon();
            co_return;
        }
        if (error) {
            both->abort();
            co_return;
        }
        // If the server reads no more, the rest is dropped until its whole answer has been passed on.
        const auto written = co_await asio::async_write(both->server, asio::buffer(buffer.get(), size), with_error);
        if (std::get<error_code>(written) && both->server_has_finished) {
            co_return;
        }
    }
}

awaitable<void> relay_to_client(std::shared_ptr<relay> both) {
    const auto buffer = std::make_unique_for_overwrite<char[]>(relay_buffer_size);
    for (;;) {
        auto [error, size] =
            co_await both->server.async_read_some(asio::buffer(buffer.get(), relay_buffer_size), with_error);
        if (error == asio::error::eof) {
            both->client.shutdown(tcp::socket::shutdown_send, error);
            both->server_has_finished = true;
            co_return;
        }
        const bool is_half_closed = both->silence.has_value();
        both->silence.reset();
        if (!error) {
            std::tie(error, size) =
                co_await asio::async_write(both->client, asio::buffer(buffer.get(), size), with_error);
        }
        if (error) {
            both->abort();
            co_return;
        }
        if (is_half_closed) {
            both->expect_server_soon();
        }
    }
}

} // namespace

struct port_forward::state {
    state(sandbox handle, std::uint16_t server_port, std::uint16_t local_port)
        : box(std::move(handle)), port(server_port),
          listener(box.get_executor(), {asio::ip::address_v4::loopback(), local_port}) {}

    /// Connects for one client at a time. So at the sandbox's limit, the others wait in the listen queue.
    static awaitable<void> accept_clients(std::shared_ptr<state> self) {
        while (self->listener.is_open()) {
            auto [error, client] = co_await self->listener.async_accept(with_error);
            if (error) {
                // The process may be out of descriptors.
                co_await sleep_for(std::chrono::milliseconds{self->listener.is_open() ? 50 : 0});
                continue;
            }
            const auto both = std::make_shared<relay>(std::move(client));
            both->client.set_option(tcp::no_delay{true}, error);
            std::erase_if(self->relays, [](const auto& weak) { return weak.expired(); });
            self->relays.push_back(both);
            std::tie(error, both->server) = co_await self->box.async_connect(self->port, with_error);
            if (error || !self->listener.is_open()) {
                both->abort();
                continue;
            }
            const failure_handler on_failure = [both](const failure&) { both->abort(); };
            spawn(self->box.get_executor(), relay_to_server(both), on_failure);
            spawn(self->box.get_executor(), relay_to_client(both), on_failure);
        }
    }

    void close() {
        error_code ignored;
        listener.close(ignored);
        for (const auto& weak : relays) {
            if (const auto both = weak.lock()) {
                both->abort();
            }
        }
    }

    sandbox box;
    std::uint16_t port;
    tcp::acceptor listener;
    std::vector<std::weak_ptr<relay>> relays;
};

port_forward::port_forward(sandbox box, std::uint16_t port, std::uint16_t local_port)
    : state_(std::make_shared<state>(std::move(box), port, local_port)) {
    spawn(state_->box.get_executor(), state::accept_clients(state_),
          [self = state_](const failure&) { self->close(); });
}

port_forward::~port_forward() {
    if (state_) {
        state_->close();
    }
}

std::uint16_t port_forward::local_port() const {
    return state_->listener.local_endpoint().port();
}

} // namespace cofferdam::serve
