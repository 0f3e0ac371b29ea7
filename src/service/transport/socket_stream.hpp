#pragma once

#include "base/async.hpp"

#include <cofferdam/port_stream.hpp>

#include <boost/asio/ip/tcp.hpp>

struct ssl_st;

namespace boost::asio::ssl {
class context;
} // namespace boost::asio::ssl

namespace cofferdam::service {

/// A TCP connection, with or without TLS. As it is one type for both, Beast's templates are compiled once.
///
/// OpenSSL works on the socket itself, because `asio::ssl::stream` keeps 68 KiB of buffers even while it is idle.
class socket_stream {
    using signature = void(error_code, std::size_t);

public:
    using executor_type = executor;

    explicit socket_stream(asio::ip::tcp::socket connected);
    socket_stream(const socket_stream&) = delete;
    socket_stream& operator=(const socket_stream&) = delete;
    ~socket_stream();

    executor_type get_executor() noexcept { return socket_.get_executor(); }
    asio::ip::tcp::socket& socket() { return socket_; }

    /// Makes the TLS handshake, after which all bytes are encrypted. Throws `boost::system::system_error`.
    awaitable<void> secure(asio::ssl::context& context, boost::beast::role_type role);

    template <class Buffers, class Token>
    auto async_read_some(const Buffers& buffers, Token&& token) {
        const auto start = [this](auto done, const std::vector<asio::mutable_buffer>& first) {
            read(first.empty() ? asio::mutable_buffer{} : first.front(), std::move(done));
        };
        return asio::async_initiate<Token, signature>(start, token,
                                                      detail::first_buffers<asio::mutable_buffer>(buffers));
    }

    template <class Buffers, class Token>
    auto async_write_some(const Buffers& buffers, Token&& token) {
        const auto start = [this](auto done, const std::vector<asio::const_buffer>& first) {
            write(first, std::move(done));
        };
        return asio::async_initiate<Token, signature>(start, token, detail::first_buffers<asio::const_buffer>(buffers));
    }

    /// Returns whether the other side has closed the connection, even if some of its bytes are unread.
    [[nodiscard]] bool has_hung_up();
    void shutdown_send();
    /// Makes the pending and the later operations fail.
    void close();
    /// Returns an object that closes the stream after `limit`, unless it is destroyed first.
    [[nodiscard]] watchdog close_after(std::chrono::milliseconds limit);

    friend void beast_close_socket(socket_stream& stream) { stream.close(); }

    template <class Handler>
    friend void async_teardown(boost::beast::role_type /*role*/, socket_stream& stream, Handler&& done) {
        stream.shutdown_send();
        asio::post(stream.get_executor(), asio::append(std::forward<Handler>(done), error_code{}));
    }

private:
    /// Makes one call of OpenSSL, which sets the size and returns 1 if it succeeds.
    using tls_step = std::function<int(std::size_t& size)>;

    /// Repeats `step` whenever the socket is ready, until it has succeeded or failed.
    void perform(tls_step step, detail::handler<std::size_t> done);
    void read(asio::mutable_buffer buffer, detail::handler<std::size_t> done);
    void write(const std::vector<asio::const_buffer>& buffers, detail::handler<std::size_t> done);

    asio::ip::tcp::socket socket_;
    ssl_st* tls_ = nullptr;
};

/// The two sides of TLS for a service's certificate.
struct tls_contexts {
    /// Throws `std::runtime_error`, which names the file.
    tls_contexts(const std::string& certificate_file, const std::string& key_file);

    std::shared_ptr<asio::ssl::context> server;
    /// For the connections to other replicas. It accepts only the same certificate.
    std::shared_ptr<asio::ssl::context> peer;
};

} // namespace cofferdam::service
