#include "service/transport/port_relay.hpp"

#include "base/with_error.hpp"
#include "service/transport/websocket.hpp"

#include <boost/asio/write.hpp>

namespace cofferdam::service {
namespace {

struct relayed_port {
    relayed_port(connection& link, port_stream connected)
        : owner(link.key->owner), client(link.stream), server(std::move(connected)) {}

    /// It goes on reading after the client's last byte, to learn if the client goes.
    awaitable<void> copy_to_server() {
        try {
            for (bool begins_message = true;;) {
                const auto piece = co_await client.read();
                co_await owner.turns.wait_for_turn();
                if (std::exchange(begins_message, piece.ends_message) && piece.ends_message && piece.bytes.empty()) {
                    server.shutdown_send();
                    client_has_finished = true;
                    changes.notify();
                }
                const auto bytes = asio::buffer(piece.bytes.data(), piece.bytes.size());
                const auto written = co_await asio::async_write(server, bytes, with_error);
                // If the server reads no more, the rest is dropped until its whole answer has been passed on.
                if (std::get<error_code>(written) && server_has_finished) {
                    break;
                }
            }
        } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): the client has gone.
        }
        is_broken = true;
        changes.notify();
    }

    awaitable<void> copy_to_client() {
        constexpr std::size_t capacity = 128UL << 10U;
        try {
            const auto buffer = std::make_unique_for_overwrite<char[]>(capacity);
            while (!server_has_finished) {
                const auto [error, size] =
                    co_await server.async_read_some(asio::buffer(buffer.get(), capacity), with_error);
                if (error && error != asio::error::eof) {
                    throw boost::system::system_error{error};
                }
                const std::string_view bytes{buffer.get(), size};
                co_await client.write(bytes, websocket::kind::binary);
                server_has_finished = error.failed();
            }
        } catch (const std::exception&) {
            is_broken = true;
        }
        changes.notify();
    }

    tenant& owner;
    websocket client;
    port_stream server;
    bool client_has_finished = false;
    bool server_has_finished = false;
    bool is_broken = false;
    notifier changes;
};

} // namespace

awaitable<void> relay_port(connection& link, const http_request& upgrade, port_stream server) {
    relayed_port both{link, std::move(server)};
    co_await both.client.accept(upgrade);
    const background_task upward{link.stream.get_executor(), both.copy_to_server()};
    const background_task downward{link.stream.get_executor(), both.copy_to_client()};
    const auto is_complete = [&] { return both.client_has_finished && both.server_has_finished; };
    // While the server reads nothing, only a ping that fails shows that the client has gone.
    const auto must_end = [&] {
        return is_complete() || both.is_broken || !link.end_reason.empty() || !link.stream.socket().is_open();
    };
    while (!must_end()) {
        co_await wait_until(both.changes, link.changes, must_end, after(stall_timeout / 4));
    }
    const auto code = is_complete() ? websocket::close_code::normal : websocket::close_code::failure;
    both.server.close();
    co_await both.client.finish(code, link.end_reason);
    co_await wait_until(upward.changes(), downward.changes(), [&] { return upward.done() && downward.done(); });
}

} // namespace cofferdam::service
