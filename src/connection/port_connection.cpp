#include "connection/port_connection.hpp"

namespace cofferdam {

port_connection::port_connection(std::shared_ptr<guest_connection> guest, std::uint64_t id, std::uint16_t port)
    : guest_(std::move(guest)), id_(id) {
    send_event(protocol::tunnel_event::connect, port);
}

void port_connection::send_event(protocol::tunnel_event::kinds kind, std::uint64_t number) {
    guest_->queue(protocol::tunnel_event{id_, kind, number});
    guest_->flush();
}

std::size_t port_connection::read(std::span<const asio::mutable_buffer> buffers) {
    const auto size = asio::buffer_copy(buffers, asio::buffer(inbox_) + read_offset_);
    read_offset_ += size;
    if (read_offset_ >= unread()) {
        inbox_.erase(0, std::exchange(read_offset_, 0));
    }
    grant_credit(size);
    return size;
}

void port_connection::grant_credit(std::size_t consumed) {
    consumed_ += consumed;
    uncredited_ += consumed;
    if (consumed_ >= protocol::tunnel_window) {
        uncredited_ += protocol::wide_tunnel_window - std::exchange(window_, protocol::wide_tunnel_window);
    }
    if (uncredited_ >= window_ / 4 && !read_ended_ && !failure_) {
        send_event(protocol::tunnel_event::credit, std::exchange(uncredited_, 0));
    }
}

error_code port_connection::read_error() const {
    return read_ended_ ? asio::error::eof : failure_;
}

bool port_connection::is_backed_up() const {
    return guest_->outbox().size() > protocol::max_queued_for_guest;
}

std::size_t port_connection::write(std::span<const asio::const_buffer> buffers) {
    const auto size = std::min<std::uint64_t>({asio::buffer_size(buffers), credit_, protocol::tunnel_data::max_bytes});
    credit_ -= size;
    auto& outbox = guest_->outbox();
    protocol::tunnel_data::begin_frame(outbox, id_, size);
    auto left = size;
    for (const auto& buffer : buffers) {
        const auto part = std::min(left, buffer.size());
        outbox.append(static_cast<const char*>(buffer.data()), part);
        left -= part;
    }
    guest_->flush();
    return size;
}

error_code port_connection::write_error() const {
    return write_ended_ && !failure_ ? asio::error::broken_pipe : failure_;
}

void port_connection::shutdown_send() {
    if (!std::exchange(write_ended_, true) && !failure_) {
        send_event(protocol::tunnel_event::end);
        changes_.notify();
    }
}

void port_connection::close() {
    send_event(connected_ ? protocol::tunnel_event::close : protocol::tunnel_event::abort);
    std::string{}.swap(inbox_);
    read_offset_ = 0;
    read_ended_ = false;
    failure_ = asio::error::operation_aborted;
    changes_.notify();
}

void port_connection::fail(error_code error) {
    failure_ = failure_ ? failure_ : error;
    changes_.notify();
}

bool port_connection::on_data(std::string_view bytes) {
    if (!failure_) {
        inbox_ += bytes;
        changes_.notify();
    }
    return !read_ended_ && unread() <= window_;
}

bool port_connection::on_event(const protocol::tunnel_event& received) {
    changes_.notify();
    switch (received.kind) {
    case protocol::tunnel_event::open:
        connected_ = true;
        return true;
    case protocol::tunnel_event::credit:
        credit_ += std::min(received.number, protocol::wide_tunnel_window - credit_);
        return true;
    case protocol::tunnel_event::end:
        // The sandbox's end closes its servers' sockets too, and must not look like a complete answer.
        read_ended_ = !failure_;
        return true;
    case protocol::tunnel_event::close:
        write_ended_ = true;
        return true;
    case protocol::tunnel_event::abort:
        fail({static_cast<int>(received.number), boost::system::system_category()});
        return received.number > 0 && received.number < 4096;
    default:
        return false;
    }
}

} // namespace cofferdam
