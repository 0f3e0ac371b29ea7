#include "service/transport/socket_stream.hpp"

#include "base/text.hpp"
#include "posix/files.hpp"

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <poll.h>

namespace cofferdam::service {

socket_stream::socket_stream(asio::ip::tcp::socket connected) : socket_(std::move(connected)) {}

socket_stream::~socket_stream() {
    SSL_free(tls_);
}

void socket_stream::perform(tls_step step, detail::handler<std::size_t> done) {
    std::size_t size = 0;
    ERR_clear_error();
    // The descriptor of a closed socket may be another's by now.
    const int status = socket_.is_open() ? SSL_get_error(tls_, step(size)) : SSL_ERROR_SYSCALL;
    if (status == SSL_ERROR_WANT_READ || status == SSL_ERROR_WANT_WRITE) {
        socket_.async_wait(status == SSL_ERROR_WANT_READ ? asio::socket_base::wait_read : asio::socket_base::wait_write,
                           [this, step = std::move(step), done = std::move(done)](error_code error) mutable {
                               error ? std::move(done)(error, 0) : perform(std::move(step), std::move(done));
                           });
        return;
    }
    error_code error;
    if (const auto cause = ERR_get_error(); status == SSL_ERROR_SSL && cause != 0) {
        error = {static_cast<int>(cause), asio::error::get_ssl_category()};
    } else if (status != SSL_ERROR_NONE) {
        error = status == SSL_ERROR_ZERO_RETURN ? error_code{asio::error::eof} : asio::error::connection_reset;
    }
    asio::post(get_executor(), [done = std::move(done), error, size]() mutable { std::move(done)(error, size); });
}

awaitable<void> socket_stream::secure(asio::ssl::context& context, boost::beast::role_type role) {
    socket_.non_blocking(true);
    tls_ = SSL_new(context.native_handle());
    if (tls_ == nullptr || SSL_set_fd(tls_, socket_.native_handle()) != 1) {
        throw std::bad_alloc{};
    }
    SSL_set_mode(tls_, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    const auto shake_hands = role == boost::beast::role_type::server ? SSL_accept : SSL_connect;
    const auto start = [&](auto done) {
        perform([this, shake_hands](std::size_t&) { return shake_hands(tls_); }, std::move(done));
    };
    auto token = asio::use_awaitable;
    co_await asio::async_initiate<decltype(token), signature>(start, token);
}

void socket_stream::read(asio::mutable_buffer buffer, detail::handler<std::size_t> done) {
    if (tls_ == nullptr || buffer.size() == 0) {
        socket_.async_read_some(buffer, [done = std::move(done)](error_code error, std::size_t size) mutable {
            std::move(done)(error, size);
        });
        return;
    }
    const auto step = [this, buffer](std::size_t& size) {
        return SSL_read_ex(tls_, buffer.data(), buffer.size(), &size);
    };
    perform(step, std::move(done));
}

void socket_stream::write(const std::vector<asio::const_buffer>& buffers, detail::handler<std::size_t> done) {
    if (tls_ == nullptr || buffers.empty()) {
        socket_.async_write_some(buffers, [done = std::move(done)](error_code error, std::size_t size) mutable {
            std::move(done)(error, size);
        });
        return;
    }
    // A header and its body go in one record, and a large body does not hold the event loop for long.
    std::string joined(std::min<std::size_t>(asio::buffer_size(buffers), 128UL << 10U), '\0');
    asio::buffer_copy(asio::buffer(joined), buffers);
    auto step = [this, bytes = std::move(joined)](std::size_t& size) {
        return SSL_write_ex(tls_, bytes.data(), bytes.size(), &size);
    };
    perform(std::move(step), std::move(done));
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
