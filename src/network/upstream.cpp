#include "network/upstream.hpp"

#include "base/background.hpp"
#include "base/text.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include <mutex>

namespace cofferdam::network {

using asio::ip::tcp;

class trust {
public:
    /// Blocks.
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

constexpr auto with_error = asio::as_tuple(asio::use_awaitable);

/// Asio's resolver has one thread for all lookups, so that a slow one would hold every run's up.
awaitable<std::vector<address>> resolve(const place& where) {
    std::vector<address> found;
    if (const auto literal = where.literal()) {
        found.push_back(*literal);
        co_return found;
    }
    tcp::resolver resolver{co_await asio::this_coro::executor};
    error_code error;
    const std::function<void()> look_up = [&] {
        for (const auto& entry : resolver.resolve(where.host, "", tcp::resolver::flags{}, error)) {
            found.push_back(entry.endpoint().address());
        }
    };
    co_await offload(look_up, effort::lookup);
    if (found.empty()) {
        throw refusal{502, "cannot resolve " + where.host + ": " + error.message()};
    }
    co_return found;
}

} // namespace

std::shared_ptr<trust> make_trust() {
    return std::make_shared<trust>();
}

struct upstream::sockets {
    explicit sockets(const executor& strand) : plain(strand) {}

    tcp::socket plain;
    std::optional<asio::ssl::stream<tcp::socket&>> tls;

    void close() {
        error_code ignored;
        plain.close(ignored);
    }
};

upstream::upstream(const executor& strand) : to_(std::make_unique<sockets>(strand)) {}
upstream::~upstream() = default;

awaitable<void> upstream::connect(const route& way, const allow_list& hosts, trust& roots,
                                  std::chrono::milliseconds timeout) {
    auto addresses = co_await resolve(way.where);
    std::erase_if(addresses, [&](const auto& one) { return way.checked && !hosts.may_connect(one, way.where.port); });
    if (addresses.empty()) {
        throw refusal{403, way.where.text() + " has only loopback, private or link-local addresses, and such an "
                                              "address must be on the allow-list itself"};
    }
    // Where the API is, is not the command's to know.
    const auto name = way.checked ? way.where.text() : "the API";
    const auto deadline = after(timeout);
    error_code error;
    for (auto left = addresses.size(); const auto& one : addresses) {
        if (closed_) {
            throw disconnected{};
        }
        const auto share = (deadline - clock::now()) / static_cast<long>(left--);
        const watchdog patience{to_->plain.get_executor(), clock::now() + share, [this] { to_->close(); }};
        const tcp::endpoint target{one, way.where.port};
        std::tie(error) = co_await to_->plain.async_connect(target, with_error);
        error = patience.fired() ? asio::error::timed_out : error;
        if (!error) {
            to_->plain.set_option(tcp::no_delay{true}, error);
            break;
        }
        to_->close();
    }
    if (error) {
        throw refusal{error == asio::error::timed_out ? 504U : 502U,
                      "cannot connect to " + name + ": " + error.message()};
    }
    if (way.secure) {
        co_await secure(way.where, roots, timeout);
    }
}

awaitable<void> upstream::secure(const place& where, trust& roots, std::chrono::milliseconds timeout) {
    const std::function<void()> load = [&] { roots.load(); };
    co_await offload(load);
    auto* session = to_->tls.emplace(to_->plain, roots.context()).native_handle();
    auto name = where.host;
    auto* expected = SSL_get0_param(session);
    const bool named = where.literal() ? X509_VERIFY_PARAM_set1_ip_asc(expected, name.c_str()) == 1
                                       : X509_VERIFY_PARAM_set1_host(expected, name.data(), name.size()) == 1 &&
                                             SSL_set_tlsext_host_name(session, name.data()) == 1;
    if (!named) {
        throw refusal{502, "cannot set up TLS"};
    }
    const watchdog patience{to_->plain.get_executor(), after(timeout), [this] { to_->close(); }};
    const auto [error] = co_await to_->tls->async_handshake(asio::ssl::stream_base::client, with_error);
    if (error) {
        throw refusal{502, "the TLS handshake failed: " + (patience.fired() ? "it timed out" : error.message())};
    }
}

awaitable<std::string> upstream::read() {
    std::string bytes(protocol::tunnel_data::most, '\0');
    auto reading = to_->tls ? to_->tls->async_read_some(asio::buffer(bytes), with_error)
                            : to_->plain.async_read_some(asio::buffer(bytes), with_error);
    const auto [error, size] = co_await std::move(reading);
    if (error && error != asio::error::eof && error != asio::ssl::error::stream_truncated) {
        throw disconnected{};
    }
    bytes.resize(size);
    co_return bytes;
}

awaitable<void> upstream::write(std::string_view bytes) {
    auto writing = to_->tls ? asio::async_write(*to_->tls, asio::buffer(bytes), with_error)
                            : asio::async_write(to_->plain, asio::buffer(bytes), with_error);
    const auto [error, size] = co_await std::move(writing);
    if (error) {
        throw disconnected{};
    }
}

void upstream::end() {
    error_code ignored;
    to_->plain.shutdown(tcp::socket::shutdown_send, ignored);
}

void upstream::close() {
    closed_ = true;
    to_->close();
}

} // namespace cofferdam::network
