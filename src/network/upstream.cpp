#include "network/upstream.hpp"

#include "base/background.hpp"
#include "base/with_error.hpp"
#include "protocol/tunnel.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

#include <mutex>

namespace cofferdam::network {

using asio::ip::tcp;

class tls_roots {
public:
    /// Reads the certificates on the first call. It blocks, and may be called from any thread.
    void load() {
        const std::lock_guard lock{mutex_};
        if (!context_) {
            context_.emplace(asio::ssl::context::tls_client);
            context_->set_default_verify_paths();
            context_->set_verify_mode(asio::ssl::verify_peer);
        }
    }
    asio::ssl::context& context() { return *context_; }

private:
    std::mutex mutex_;
    std::optional<asio::ssl::context> context_;
};

namespace {

/// Refusals use this name, because the command must not learn where the API is.
constexpr const char* hidden_api_name = "the API";

} // namespace

std::shared_ptr<tls_roots> make_tls_roots() {
    return std::make_shared<tls_roots>();
}

/// The TCP socket, and the TLS stream on top of it if the route is secure.
struct upstream::sockets {
    explicit sockets(const executor& strand) : plain(strand) {}

    tcp::socket plain;
    std::optional<asio::ssl::stream<tcp::socket&>> tls;

    void close() {
        error_code ignored;
        plain.close(ignored);
    }
};

upstream::upstream(const executor& strand, const resolver& names, tls_roots& roots)
    : resolver_(names), roots_(roots), sockets_(std::make_unique<sockets>(strand)) {}

upstream::~upstream() = default;

awaitable<std::vector<address>> upstream::resolve(const route& routed, clock::time_point deadline) {
    if (const auto literal = routed.server.literal_address()) {
        co_return std::vector(1, *literal);
    }
    auto found = co_await resolver_.resolve(routed.server.host, deadline, closing_, [this] { return closed_; });
    if (closed_) {
        throw disconnected{};
    }
    const auto prefix = "cannot resolve " + (routed.via_proxy ? routed.server.host : hidden_api_name) + ": ";
    if (!found) {
        throw refusal{504, prefix + "the name lookup timed out"};
    }
    if (found->addresses.empty()) {
        throw refusal{502, prefix + found->error};
    }
    co_return std::move(found->addresses);
}

awaitable<void> upstream::connect(const route& routed, const allow_list& hosts, std::chrono::milliseconds timeout) {
    const auto deadline = after(timeout);
    auto addresses = co_await resolve(routed, deadline);
    std::erase_if(addresses, [&](const auto& candidate) {
        return routed.via_proxy && !hosts.may_connect(candidate, routed.server.port);
    });
    if (addresses.empty()) {
        throw refusal{403, routed.server.text() + " has only loopback, private or link-local addresses, and such an "
                                                  "address must be on the allow-list itself"};
    }
    const auto name = routed.via_proxy ? routed.server.text() : hidden_api_name;
    error_code error;
    for (auto remaining = addresses.size(); const auto& candidate : addresses) {
        if (closed_) {
            throw disconnected{};
        }
        // Each remaining address gets an equal part of the remaining time.
        const auto time_slice = (deadline - clock::now()) / static_cast<long>(remaining--);
        const watchdog timer{sockets_->plain.get_executor(), clock::now() + time_slice, [this] { sockets_->close(); }};
        const tcp::endpoint target{candidate, routed.server.port};
        std::tie(error) = co_await sockets_->plain.async_connect(target, with_error);
        error = timer.fired() ? asio::error::timed_out : error;
        if (!error) {
            sockets_->plain.set_option(tcp::no_delay{true}, error);
            break;
        }
        sockets_->close();
    }
    if (error) {
        throw refusal{error == asio::error::timed_out ? 504U : 502U,
                      "cannot connect to " + name + ": " + error.message()};
    }
    if (routed.secure) {
        co_await start_tls(routed.server, timeout);
    }
}

awaitable<void> upstream::start_tls(const endpoint& server, std::chrono::milliseconds timeout) {
    const std::function<void()> load = [this] { roots_.load(); };
    co_await offload(load);
    auto* session = sockets_->tls.emplace(sockets_->plain, roots_.context()).native_handle();
    auto name = server.host;
    auto* verification = SSL_get0_param(session);
    const bool name_is_set = server.literal_address()
                                 ? X509_VERIFY_PARAM_set1_ip_asc(verification, name.c_str()) == 1
                                 : X509_VERIFY_PARAM_set1_host(verification, name.data(), name.size()) == 1 &&
                                       SSL_set_tlsext_host_name(session, name.data()) == 1;
    if (!name_is_set) {
        throw refusal{502, "cannot set up TLS"};
    }
    const watchdog timer{sockets_->plain.get_executor(), after(timeout), [this] { sockets_->close(); }};
    const auto [error] = co_await sockets_->tls->async_handshake(asio::ssl::stream_base::client, with_error);
    if (error) {
        throw refusal{502, "the TLS handshake failed: " + (timer.fired() ? "it timed out" : error.message())};
    }
}

awaitable<std::string> upstream::read() {
    std::string bytes(protocol::tunnel_data::max_bytes, '\0');
    auto reading = sockets_->tls ? sockets_->tls->async_read_some(asio::buffer(bytes), with_error)
                                 : sockets_->plain.async_read_some(asio::buffer(bytes), with_error);
    const auto [error, size] = co_await std::move(reading);
    if (error && error != asio::error::eof && error != asio::ssl::error::stream_truncated) {
        throw disconnected{};
    }
    bytes.resize(size);
    co_return bytes;
}

awaitable<void> upstream::write(std::string_view bytes) {
    auto writing = sockets_->tls ? asio::async_write(*sockets_->tls, asio::buffer(bytes), with_error)
                                 : asio::async_write(sockets_->plain, asio::buffer(bytes), with_error);
    const auto [error, size] = co_await std::move(writing);
    if (error) {
        throw disconnected{};
    }
}

void upstream::end() {
    error_code ignored;
    sockets_->plain.shutdown(tcp::socket::shutdown_send, ignored);
}

void upstream::close() {
    closed_ = true;
    closing_.notify();
    sockets_->close();
}

} // namespace cofferdam::network
