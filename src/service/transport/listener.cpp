#include "service/transport/listener.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "base/with_error.hpp"
#include "service/transport/http_connection.hpp"

#include <unistd.h>

namespace cofferdam::service {
namespace {

using asio::ip::tcp;
using namespace std::chrono_literals;

/// Unlike `network::parse_endpoint`, this needs a port, which may be 0.
network::endpoint parse_address(const std::string& option, std::string_view text) {
    const bool picks_port = text.ends_with(":0");
    const auto parsed = network::parse_endpoint(picks_port ? text.substr(0, text.size() - 2) : text);
    if (!parsed || (parsed->port == 0) != picks_port) {
        throw std::invalid_argument{option + ": " + quote(text) + " is not HOST:PORT, such as 127.0.0.1:8080"};
    }
    return *parsed;
}

tcp::endpoint resolve_address(const executor& loop, const std::string& option, std::string_view text) {
    const auto name = parse_address(option, text);
    error_code error;
    const auto found =
        tcp::resolver{loop}.resolve(name.host, std::to_string(name.port), tcp::resolver::numeric_service, error);
    if (error) {
        throw std::invalid_argument{option + ": cannot resolve " + quote(name.host) + ": " + error.message()};
    }
    const auto older =
        std::ranges::find_if(found, [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    return (older != found.end() ? older : found.begin())->endpoint();
}

tcp::acceptor open_acceptor(const executor& loop, const listener_options& options) {
    const auto address = resolve_address(loop, "--listen", options.address);
    if (!address.address().is_loopback() && options.certificate_file.empty() && !options.behind_proxy) {
        throw std::invalid_argument{"on " + quote(options.address) +
                                    ", keys and commands would cross the network unencrypted. Give --tls-cert and "
                                    "--tls-key, or --behind-proxy if a proxy in front has TLS"};
    }
    try {
        return {loop, address};
    } catch (const boost::system::system_error& thrown) {
        throw std::runtime_error{"cannot listen on " + quote(options.address) + ": " + thrown.code().message()};
    }
}

peers find_peers(const listener_options& options, tcp::acceptor& acceptor, const std::optional<tls_contexts>& tls) {
    std::vector<network::endpoint> names;
    names.reserve(options.peers.size());
    for (const auto& name : options.peers) {
        names.push_back(parse_address("--peers", name));
    }
    auto own = options.advertised.empty() ? acceptor.local_endpoint()
                                          : resolve_address(acceptor.get_executor(), "--advertise", options.advertised);
    if (!names.empty() && own.address().is_unspecified()) {
        throw std::invalid_argument{"--peers needs --advertise, to tell which of them is this replica"};
    }
    return {std::move(names), std::move(own), tls ? tls->peer.get() : nullptr};
}

} // namespace

struct listener::impl {
    impl(const executor& loop, listener_options given)
        : options(std::move(given)),
          tls(options.certificate_file.empty()
                  ? std::nullopt
                  : std::make_optional<tls_contexts>(options.certificate_file, options.private_key_file)),
          acceptor(open_acceptor(loop, options)), replicas(find_peers(options, acceptor, tls)) {
        acceptor.non_blocking(true);
        // Containers need descriptors too.
        options.max_connections =
            std::min(options.max_connections, static_cast<std::size_t>(::sysconf(_SC_OPEN_MAX)) / 2);
    }

    awaitable<void> serve_connection(http_context& context, std::list<connection>::iterator link) {
        const scope_exit leave{[&] {
            connections.erase(link);
            changes.notify();
        }};
        co_await serve_http_client(context, *link);
    }

    /// Closes the connection that has been idle longest, so that those without a key cannot keep a client out.
    bool make_room() {
        const auto oldest = std::ranges::min_element(connections, {}, &connection::idle_since);
        if (oldest == connections.end() || oldest->idle_since == never) {
            return false;
        }
        oldest->idle_since = never;
        oldest->stream.close();
        return true;
    }

    /// Accepts one connection, if one waits.
    error_code accept_next(http_context& context) {
        error_code error;
        auto socket = acceptor.accept(error);
        if (error) {
            return error;
        }
        if (connections.size() >= options.max_connections && !make_room()) {
            constexpr std::string_view refusal =
                "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
            socket.send(asio::buffer(tls ? "" : refusal), MSG_DONTWAIT, error);
            return {};
        }
        socket.set_option(tcp::no_delay{true}, error);
        const auto link = connections.emplace(connections.end(), std::move(socket));
        // A connection ends by an exception when its client goes.
        spawn(acceptor.get_executor(), serve_connection(context, link), [](const failure&) {});
        return {};
    }

    awaitable<void> accept_clients(http_context& context) {
        while (acceptor.is_open()) {
            const auto error = accept_next(context);
            if (error == asio::error::would_block) {
                co_await acceptor.async_wait(tcp::acceptor::wait_read, with_error);
            } else if (error) {
                // The process may be out of descriptors.
                co_await sleep_for(make_room() ? 1ms : 50ms);
            } else {
                co_await asio::post(acceptor.get_executor(), asio::use_awaitable);
            }
        }
    }

    /// Waits until `done` holds or the deadline has passed. Meanwhile it ends the work of keys that are revoked, and
    /// recounts stored workspaces.
    awaitable<void> follow_keys_until(state& shared, condition done, clock::time_point deadline) {
        while (!done() && clock::now() < deadline) {
            co_await wait_until(changes, done, std::min(after(250ms), deadline));
            if (shared.keys.revoke_removed()) {
                for (auto& link : connections) {
                    if (link.key && link.key->is_revoked) {
                        link.end("the key has been revoked or changed");
                    }
                }
                shared.sandboxes.close_revoked();
            }
            const auto needs_recount = [](const auto& entry) { return entry.second.needs_recount; };
            if (recounting.done() && std::ranges::any_of(shared.tenants.by_name, needs_recount)) {
                recounting = {acceptor.get_executor(), shared.count_stored_trees()};
            }
        }
    }

    void close_idle_connections() {
        for (auto& link : connections) {
            // A request may be on its way on one that has just been used.
            if (link.idle_since < clock::now() - 1s) {
                link.stream.close();
            }
        }
    }

    awaitable<void> serve(state& shared) {
        http_context context{shared, replicas, tls ? tls->server.get() : nullptr, {}};
        if (!replicas.own_tag().empty()) {
            shared.ask_peers = std::bind_front(&peers::ask_all, &replicas);
        }
        const background_task accepting{acceptor.get_executor(), accept_clients(context)};
        co_await follow_keys_until(shared, [&] { return must_drain || must_stop || accepting.done(); }, never);

        shared.is_draining = true;
        for (auto& link : connections) {
            link.changes.notify();
        }
        co_await follow_keys_until(shared, [this] { return must_stop; }, after(options.drain_delay));
        // Closing would reset the connections that the kernel has accepted already.
        for (std::size_t taken = 0; taken < options.max_connections && !accept_next(context); ++taken) {
        }
        acceptor.close();

        const auto is_over = [this] { return must_stop || connections.empty(); };
        for (const auto deadline = after(options.drain_timeout); !is_over() && clock::now() < deadline;) {
            co_await follow_keys_until(shared, is_over, std::min(after(250ms), deadline));
            close_idle_connections();
        }
        for (auto& link : connections) {
            link.end("the service is stopping");
            if (!link.key) {
                link.stream.close();
            }
        }
        // A write to a process in a detached sandbox ends only with that.
        shared.sandboxes.close_all();
        co_await wait_until(changes, [this] { return connections.empty(); });
        co_await accepting.join();
    }

    listener_options options;
    std::optional<tls_contexts> tls;
    tcp::acceptor acceptor;
    peers replicas;
    std::list<connection> connections;
    background_task recounting;
    bool must_drain = false;
    bool must_stop = false;
    notifier changes;
};

listener::listener(const executor& loop, listener_options options)
    : impl_(std::make_unique<impl>(loop, std::move(options))) {}

listener::~listener() = default;

std::string listener::url() const {
    const auto address = impl_->acceptor.local_endpoint();
    const auto host = parse_address({}, impl_->options.address).host;
    return (impl_->tls ? "https://" : "http://") + network::endpoint{host, address.port()}.text();
}

std::string listener::replica() const {
    return impl_->replicas.own_tag();
}

awaitable<void> listener::serve(state& shared) {
    return impl_->serve(shared);
}

void listener::drain() {
    impl_->must_drain = true;
    impl_->changes.notify();
}

void listener::stop() {
    impl_->must_stop = true;
    impl_->changes.notify();
}

} // namespace cofferdam::service
