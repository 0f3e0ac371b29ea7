#include "service/transport/peers.hpp"

#include "base/with_error.hpp"
#include "service/routes.hpp"

#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

namespace cofferdam::service {
namespace {

using asio::ip::tcp;

constexpr std::chrono::seconds peer_timeout{5};

std::string tag_of(const tcp::endpoint& address) {
    return hash_of_key(address.address().to_string() + ' ' + std::to_string(address.port())).substr(0, 12);
}

failure peer_failure(const std::string& cause) {
    return {errc::engine_unavailable, "another replica does not answer: " + cause};
}

awaitable<void> pass_bytes(socket_stream& from, socket_stream& to, tenant& owner) {
    constexpr std::size_t capacity = 64UL << 10U;
    const auto buffer = std::make_unique_for_overwrite<char[]>(capacity);
    for (;;) {
        const auto size = co_await from.async_read_some(asio::buffer(buffer.get(), capacity), asio::use_awaitable);
        co_await owner.turns.wait_for_turn();
        co_await asio::async_write(to, asio::buffer(buffer.get(), size), asio::use_awaitable);
    }
}

} // namespace

std::string peers::own_tag() const {
    return names_.empty() ? "" : tag_of(own_);
}

awaitable<std::set<tcp::endpoint>> peers::find_others() const {
    const auto loop = co_await asio::this_coro::executor;
    tcp::resolver resolver{loop};
    std::set<tcp::endpoint> others;
    for (const auto& name : names_) {
        const auto port = std::to_string(name.port);
        const auto [error, found] =
            co_await resolver.async_resolve(name.host, port, tcp::resolver::numeric_service, with_error);
        if (error) {
            throw peer_failure("cannot resolve " + name.host + ": " + error.message());
        }
        for (const auto& entry : found) {
            others.insert(entry.endpoint());
        }
    }
    others.erase(own_);
    co_return others;
}

awaitable<std::unique_ptr<socket_stream>> peers::connect(tcp::endpoint address) const {
    const auto loop = co_await asio::this_coro::executor;
    auto stream = std::make_unique<socket_stream>(tcp::socket{loop});
    const auto timeout = stream->close_after(peer_timeout);
    try {
        co_await stream->socket().async_connect(address, asio::use_awaitable);
        stream->socket().set_option(tcp::no_delay{true});
        if (tls_ != nullptr) {
            co_await stream->secure(*tls_, boost::beast::role_type::client);
        }
    } catch (const boost::system::system_error& thrown) {
        if (thrown.code() != asio::error::connection_refused) {
            throw peer_failure(timeout.fired() ? "the connection timed out" : thrown.code().message());
        }
        co_return nullptr;
    }
    co_return stream;
}

awaitable<std::unique_ptr<socket_stream>> peers::connect_to(std::string tag) const {
    const auto others = co_await find_others();
    const auto found = std::ranges::find(others, tag, tag_of);
    if (found == others.end()) {
        co_return nullptr;
    }
    co_return co_await connect(*found);
}

awaitable<void> peers::ask(tcp::endpoint address, const http_request& question,
                           std::vector<std::string>& answers) const {
    const auto stream = co_await connect(std::move(address));
    if (!stream) {
        co_return;
    }
    const auto timeout = stream->close_after(peer_timeout);
    boost::beast::flat_buffer buffer;
    http::response<http::string_body> answer;
    try {
        co_await http::async_write(*stream, question, asio::use_awaitable);
        co_await http::async_read(*stream, buffer, answer, asio::use_awaitable);
    } catch (const boost::system::system_error& thrown) {
        throw peer_failure(timeout.fired() ? "the request timed out" : thrown.code().message());
    }
    if (answer.result() != http::status::ok) {
        throw peer_failure("its status is " + std::to_string(answer.result_int()));
    }
    answers.push_back(std::move(answer.body()));
}

awaitable<std::vector<std::string>> peers::ask_all(std::string path, std::string secret) const {
    http_request question{http::verb::get, path, 11};
    question.set(http::field::host, "replica");
    question.set(http::field::authorization, "Bearer " + secret);
    question.set(relayed_header, "1");
    question.keep_alive(false);
    const auto loop = co_await asio::this_coro::executor;
    const auto others = co_await find_others();
    std::vector<std::string> answers;
    std::vector<background_task> asking;
    asking.reserve(others.size());
    for (const auto& address : others) {
        asking.emplace_back(loop, ask(address, question, answers));
    }
    for (const auto& task : asking) {
        co_await wait_until(task.changes(), [&] { return task.done(); });
    }
    for (const auto& task : asking) {
        co_await task.join();
    }
    co_return answers;
}

awaitable<void> relay_to_replica(connection& link, http_request upgrade, socket_stream& replica) {
    upgrade.set(relayed_header, "1");
    co_await http::async_write(replica, std::as_const(upgrade), asio::use_awaitable);
    // The replica's pings show whether the client is there, and these whether the replica is.
    replica.socket().set_option(asio::socket_base::keep_alive{true});
    auto& owner = link.key->owner;
    const background_task upward{replica.get_executor(), pass_bytes(link.stream, replica, owner)};
    const background_task downward{replica.get_executor(), pass_bytes(replica, link.stream, owner)};
    // Both may be waiting for the replica, and would then not notice that the connection is to end.
    const auto must_end = [&] { return upward.done() || downward.done() || !link.end_reason.empty(); };
    while (!must_end()) {
        co_await wait_until(upward.changes(), downward.changes(), must_end, after(std::chrono::seconds{1}));
    }
    // What the replica has sent before it closed may still be on its way to the client.
    replica.shutdown_send();
    co_await wait_until(downward.changes(), [&] { return downward.done(); }, after(peer_timeout));
    replica.close();
    link.stream.close();
    co_await wait_until(upward.changes(), downward.changes(), [&] { return upward.done() && downward.done(); });
}

} // namespace cofferdam::service
