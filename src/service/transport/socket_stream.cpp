#include "service/transport/socket_stream.hpp"

#include "base/text.hpp"
#include "posix/files.hpp"

#include <boost/asio/ssl.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <poll.h>

namespace cofferdam::service {

struct socket_stream::tls_layer {
    asio::ssl::stream<asio::ip::tcp::socket&> stream;

    tls_layer(asio::ip::tcp::socket& socket, asio::ssl::context& context) : stream(socket, context) {}
};

socket_stream::socket_stream(asio::ip::tcp::socket connected) : socket_(std::move(connected)) {}

socket_stream::~socket_stream() = default;

awaitable<void> socket_stream::secure(asio::ssl::context& context, boost::beast::role_type role) {
    tls_ = std::make_unique<tls_layer>(socket_, context);
    using side = asio::ssl::stream_base;
    const auto own_side = role == boost::beast::role_type::server ? side::server : side::client;
    co_await tls_->stream.async_handshake(own_side, asio::use_awaitable);
}

void socket_stream::read(asio::mutable_buffer buffer, detail::handler<std::size_t> done) {
    auto on_done = [done = std::move(done)](error_code error, std::size_t size) mutable {
        std::move(done)(error, size);
    };
    tls_ ? tls_->stream.async_read_some(buffer, std::move(on_done))
         : socket_.async_read_some(buffer, std::move(on_done));
}

void socket_stream::write(const std::vector<asio::const_buffer>& buffers, detail::handler<std::size_t> done) {
    auto on_done = [done = std::move(done)](error_code error, std::size_t size) mutable {
        std::move(done)(error, size);
    };
    tls_ ? tls_->stream.async_write_some(buffers, std::move(on_done))
         : socket_.async_write_some(buffers, std::move(on_done));
}

bool socket_stream::has_hung_up() {
    pollfd state{socket_.native_handle(), POLLRDHUP, 0};
    return !socket_.is_open() || ::poll(&state, 1, 0) > 0;
}

void socket_stream::shutdown_send() {
    error_code ignored;
    socket_.shutdown(asio::socket_base::shutdown_send, ignored);
}

void socket_stream::close() {
    error_code ignored;
    socket_.close(ignored);
}

watchdog socket_stream::close_after(std::chrono::milliseconds limit) {
    return {get_executor(), after(limit), [this] { close(); }};
}

tls_contexts::tls_contexts(const std::string& certificate_file, const std::string& key_file)
    : server(std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server)),
      peer(std::make_shared<asio::ssl::context>(asio::ssl::context::tls_client)) {
    auto* context = server->native_handle();
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    // Tickets come after the handshake, and can hang a client that reads and writes on two threads.
    SSL_CTX_set_num_tickets(context, 0);
    // Otherwise OpenSSL would ask on the terminal.
    server->set_password_callback([](std::size_t, asio::ssl::context::password_purpose) { return std::string{}; });
    const auto load = [](const std::string& file, const std::string& what, const auto& use) {
        const auto text = read_rest(open_file(file, O_RDONLY), file, 1UL << 20U);
        try {
            use(asio::buffer(text));
        } catch (const boost::system::system_error& thrown) {
            throw std::runtime_error{quote(file) + " is not " + what + " in PEM: " + thrown.code().message()};
        }
    };
    load(certificate_file, "a certificate", [&](auto text) { server->use_certificate_chain(text); });
    load(key_file, "the certificate's private key, without a password,",
         [&](auto text) { server->use_private_key(text, asio::ssl::context::pem); });
    if (SSL_CTX_check_private_key(context) != 1) {
        throw std::runtime_error{quote(key_file) + " is not the key of the certificate " + quote(certificate_file)};
    }

    peer->set_verify_mode(asio::ssl::verify_peer);
    const auto is_own_certificate = [](X509_STORE_CTX* offered, void* own) {
        return X509_cmp(X509_STORE_CTX_get0_cert(offered), static_cast<X509*>(own)) == 0 ? 1 : 0;
    };
    SSL_CTX_set_cert_verify_callback(peer->native_handle(), is_own_certificate, SSL_CTX_get0_certificate(context));
}

} // namespace cofferdam::service
