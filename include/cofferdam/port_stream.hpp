#pragma once

#include <cofferdam/detail/initiation.hpp>

#include <boost/asio/append.hpp>
#include <boost/asio/buffer.hpp>
#include <boost/asio/post.hpp>
#include <boost/beast/core/role.hpp>

#include <string>
#include <vector>

namespace cofferdam {

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
struct port_impl;
void read_from_port(const std::shared_ptr<port_impl>& impl, std::vector<boost::asio::mutable_buffer> buffers,
                    handler<std::size_t> done);
void write_to_port(const std::shared_ptr<port_impl>& impl, std::vector<boost::asio::const_buffer> buffers,
                   handler<std::size_t> done);

/// Returns the first buffers of a sequence that are not empty, which is as many as one operation uses.
template <class Buffer, class Sequence>
std::vector<Buffer> first_buffers(const Sequence& sequence) {
    std::vector<Buffer> buffers;
    const auto end = boost::asio::buffer_sequence_end(sequence);
    for (auto next = boost::asio::buffer_sequence_begin(sequence); next != end && buffers.size() < 64; ++next) {
        if (const Buffer buffer{*next}; buffer.size() > 0) {
            buffers.push_back(buffer);
        }
    }
    return buffers;
}
} // namespace detail

/// A TCP connection to a server in a sandbox, from `sandbox::async_connect`.
///
/// It is an `AsyncReadStream` and an `AsyncWriteStream`, so Asio's algorithms and Beast's HTTP and WebSocket work on
/// it. As on a socket, one read and one write may be pending at a time.
///
/// Errors: besides those that each operation names, `errc::sandbox_closed` or `errc::sandbox_lost`, and
/// `asio::error::operation_aborted` after `close`.
/// Lifetimes: destroying the stream closes it. It keeps the execution context running while it is open, and must not
/// outlive that. An empty or moved-from stream can only be assigned to, closed or destroyed.
/// Thread safety: any member function except assignment may be called from any thread.
class port_stream {
    using signature = void(error_code, std::size_t);

public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs an empty stream.
    port_stream() = default;

    /// Takes over the connection of `other`, which becomes empty.
    port_stream(port_stream&& other) noexcept = default;

    /// Closes this stream's connection, if any, and takes over that of `other`.
    port_stream& operator=(port_stream&& other) noexcept;

    /// Closes the connection.
    ~port_stream();

    /// Returns the executor of the runner that owns the sandbox.
    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Returns the cause of the error code that `sandbox::async_connect` delivered with this stream, or an empty
    /// string.
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

    /// Reads at least one byte into `buffers`, which must stay valid until the handler is called.
    ///
    /// Handler signature: `void(error_code, std::size_t)`.
    /// Errors: `asio::error::eof` once the server has closed its side, or `asio::error::connection_reset`.
    /// Cancellation: all types are supported, and no byte is lost.
    template <class MutableBufferSequence, boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_read_some(const MutableBufferSequence& buffers, Token&& token = {}) {
        return boost::asio::async_initiate<Token, signature>(
            detail::initiation<detail::port_impl, detail::read_from_port>{state_, executor_}, token,
            detail::first_buffers<boost::asio::mutable_buffer>(buffers));
    }

    /// Writes at least one byte of `buffers`, which must stay valid until the handler is called. It waits while the
    /// server does not read.
    ///
    /// Handler signature: `void(error_code, std::size_t)`.
    /// Errors: `asio::error::broken_pipe` or `asio::error::connection_reset`.
    /// Cancellation: all types are supported, and nothing has then been written.
    template <class ConstBufferSequence, boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_write_some(const ConstBufferSequence& buffers, Token&& token = {}) {
        return boost::asio::async_initiate<Token, signature>(
            detail::initiation<detail::port_impl, detail::write_to_port>{state_, executor_}, token,
            detail::first_buffers<boost::asio::const_buffer>(buffers));
    }

    /// Tells the server that nothing follows the writes that have completed. Reading goes on.
    void shutdown_send();

    /// Closes the connection, and cancels the pending operations. What has been written is still delivered.
    void close();

    /// Lets Beast close the stream, as at a WebSocket's timeout.
    friend void beast_close_socket(port_stream& stream) { stream.close(); }

    /// Lets Beast close the stream at the end of a WebSocket.
    template <class Handler>
    friend void async_teardown(boost::beast::role_type /*role*/, port_stream& stream, Handler&& done) {
        stream.close();
        boost::asio::post(stream.get_executor(), boost::asio::append(std::forward<Handler>(done), error_code{}));
    }

private:
    friend struct detail::impl_access;

    port_stream(std::shared_ptr<detail::port_impl> state, executor_type io, std::string error) noexcept;

    std::shared_ptr<detail::port_impl> state_;
    executor_type executor_;
    std::string error_;
};

} // namespace cofferdam
