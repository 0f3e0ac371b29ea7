#include "service/transport/websocket.hpp"

#include "base/with_error.hpp"

#include <boost/beast/websocket/stream.hpp>

namespace cofferdam::service {
namespace {

namespace beast_ws = boost::beast::websocket;

constexpr std::size_t idle_buffer_size = 4UL << 10U;
constexpr std::size_t bulk_buffer_size = 256UL << 10U;
constexpr std::size_t max_frame_size = 2UL << 20U;

} // namespace

struct websocket::protocol : beast_ws::stream<socket_stream&, false> {
    using stream::stream;
};

websocket::websocket(socket_stream& stream) : stream_(stream), protocol_(std::make_unique<protocol>(stream)) {
    protocol_->auto_fragment(false);
    // A message is read in pieces, so its protocol has the limits.
    protocol_->read_message_max(0);
    protocol_->set_option(beast_ws::stream_base::decorator(
        [](beast_ws::response_type& answer) { answer.set(http::field::server, "cofferdam"); }));
    protocol_->control_callback([this](beast_ws::frame_type, boost::beast::string_view) {
        silent_since_ = silent_since_ == never ? never : clock::now();
    });
}

websocket::~websocket() = default;

bool websocket::is_asked_for(const http_request& upgrade) {
    return beast_ws::is_upgrade(upgrade);
}

awaitable<void> websocket::accept(const http_request& upgrade) {
    const auto timeout = stream_.close_after(header_timeout);
    co_await protocol_->async_accept(upgrade, asio::use_awaitable);
    pings_ = {stream_.get_executor(), keep_alive()};
}

// Beast's own idle timeout would also count the time in which the service holds back from reading.
awaitable<void> websocket::keep_alive() {
    const auto has_finished = [this] { return is_finished_; };
    const beast_ws::ping_data nothing;
    while (!is_finished_) {
        co_await wait_until(changes_, has_finished, after(stall_timeout / 4));
        const auto silence = clock::now() - std::min(silent_since_, clock::now());
        if (silence >= stall_timeout) {
            stream_.close();
        } else if (!is_finished_ && (silence >= stall_timeout / 4 || silent_since_ == never)) {
            const auto [error] = co_await protocol_->async_ping(nothing, with_error);
            if (error) {
                stream_.close();
            }
        }
    }
}

awaitable<websocket::piece> websocket::read() {
    if (const auto size = expects_much_ ? bulk_buffer_size : idle_buffer_size; size != buffer_.size()) {
        buffer_ = std::vector<char>(size);
    }
    silent_since_ = clock::now();
    const auto size = co_await protocol_->async_read_some(asio::buffer(buffer_), asio::use_awaitable);
    silent_since_ = never;
    const bool ends_message = protocol_->is_message_done();
    expects_much_ = !ends_message && (expects_much_ || size == buffer_.size());
    co_return piece{{buffer_.data(), size}, protocol_->got_text() ? kind::text : kind::binary, ends_message};
}

awaitable<void> websocket::write(std::string_view bytes, kind type) {
    protocol_->text(type == kind::text);
    for (bool is_last = false; !is_last;) {
        const auto frame = bytes.substr(0, max_frame_size);
        bytes.remove_prefix(frame.size());
        is_last = bytes.empty();
        const auto timeout = stream_.close_after(stall_timeout);
        co_await protocol_->async_write_some(is_last, asio::buffer(frame), asio::use_awaitable);
    }
}

awaitable<void> websocket::finish(close_code code, std::string_view reason) {
    is_finished_ = true;
    changes_.notify();
    if (protocol_->is_open()) {
        const auto timeout = stream_.close_after(header_timeout);
        const beast_ws::close_reason frame{static_cast<beast_ws::close_code>(code), reason};
        co_await protocol_->async_close(frame, with_error);
    }
    stream_.close();
    co_await wait_until(pings_.changes(), [this] { return pings_.done(); });
}

} // namespace cofferdam::service
