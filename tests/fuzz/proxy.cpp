// What a command sends to the bridge or the proxy, and what a server answers. Nothing here connects anywhere.

#include "base/text.hpp"
#include "fuzz/targets.hpp"
#include "network/message.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/beast/http/string_body.hpp>

namespace fuzz {
namespace {

using namespace cofferdam;
using namespace cofferdam::network;

/// A stream that reads from a string and records what is written.
class memory_stream final : public byte_stream {
public:
    explicit memory_stream(std::string_view input = {}) : parts_(parts_of(input, input.size() % 2 == 1)) {}

    awaitable<std::string> read() override { co_return std::string{next_ < parts_.size() ? parts_[next_++] : ""}; }
    awaitable<void> write(std::string_view bytes) override {
        written += bytes;
        co_return;
    }
    void end() override {}

    std::string written;

private:
    std::vector<std::string_view> parts_;
    std::size_t next_ = 0;
};

routes make_routes() {
    request::networking settings;
    settings.api_bridge = "http://api.test/base";
    settings.api_paths = {"/v1"};
    settings.api_headers = {{"X-Key", "secret"}};
    settings.allowed_hosts = {"listed.test", "*.below.test:8080", "[2001:db8::1]:443"};
    return routes{settings};
}

route checked_route(const routes& router, http::request_header<>& head) {
    if (head.target().starts_with('/')) {
        auto routed = router.to_api(head.method_string(), head.target(), head[http::field::authorization],
                                    [](std::string_view token) { return token == "good"; });
        const auto path = routed.target.substr(0, routed.target.find('?')) + '/';
        require(routed.server.host == "api.test" && path.starts_with("/base/v1/"));
        require(!contains(path, "/../") && !contains(path, "/%2e%2e/") && !contains(path, "\\"));
        return routed;
    }
    auto routed = router.by_proxy(head.method_string(), head.target());
    const auto server = routed.server.text();
    require(server == "listed.test:80" || server == "listed.test:443" || server == "[2001:db8::1]:443" ||
            server.ends_with(".below.test:8080"));
    require(routed.via_proxy && server.find_first_of("/@\\ ") == std::string::npos);
    return routed;
}

/// Parses `wire` as the next hop would, and requires one whole message with nothing after it.
template <bool IsRequest>
http::message<IsRequest, http::string_body> read_back(std::string_view wire) {
    http::parser<IsRequest, http::string_body> parser;
    parser.header_limit(UINT32_MAX);
    parser.body_limit(UINT64_MAX);
    error_code error;
    while (!wire.empty()) {
        require(!parser.is_done());
        wire.remove_prefix(parser.put(asio::buffer(wire), error));
        require(!error);
    }
    require(parser.is_done() || (!IsRequest && parser.need_eof()));
    return parser.release();
}

awaitable<void> relay_request(std::string_view input) {
    const auto router = make_routes();
    memory_stream client{input};
    memory_stream server;
    message<true> incoming{client, 1024};
    co_await incoming.read_head();
    const auto routed = checked_route(router, incoming.head());
    if (routed.raw) {
        co_return;
    }
    incoming.head().target(routed.target);
    server.written = incoming.head_for_next_hop(routed.fields);
    co_await incoming.forward_body(server);
    const auto sent = read_back<true>(server.written);
    require(sent.target() == routed.target && sent.count(http::field::host) == 1);
    require(sent.count(http::field::content_length) + sent.count(http::field::transfer_encoding) <= 1);
    require(routed.via_proxy || (sent.count("X-Key") == 1 && sent["X-Key"] == "secret"));
}

awaitable<void> relay_response(std::string_view input) {
    memory_stream server{input};
    memory_stream client;
    message<false> response{server, 1024};
    co_await response.read_head();
    response.head().set(http::field::location, make_routes().rewrite_location(response.head()[http::field::location]));
    client.written = response.head_for_next_hop();
    co_await response.forward_body(client);
    require(read_back<false>(client.written).result_int() == response.head().result_int());
}

bool check_proxy(std::string_view input) {
    asio::io_context context{1};
    std::exception_ptr thrown;
    asio::co_spawn(context, input.starts_with("HTTP/") ? relay_response(input) : relay_request(input),
                   [&](const std::exception_ptr& error) { thrown = error; });
    context.run();
    try {
        if (thrown) {
            std::rethrow_exception(thrown);
        }
    } catch (const refusal& refused) {
        require(read_back<false>(refusal_response(refused)).result_int() == refused.status);
    } catch (const disconnected&) {
        return false;
    }
    return !thrown;
}

} // namespace

target proxy() {
    return {"proxy",
            check_proxy,
            {"CONNECT [2001:db8::1]:443 HTTP/1.1\r\n\r\n", "CONNECT Listed.test.:443 HTTP/1.0\r\n\r\n",
             "POST http://a.below.test:8080/x?y HTTP/1.1\r\nHost: other\r\nContent-Length: 4\r\n\r\nbody",
             ("PUT /v1/a%20b/.c?d=/../ HTTP/1.1\r\nAuthorization: Bearer good\r\nX_Key: own\r\nConnection: X-Key\r\n"
              "Transfer-Encoding: chunked\r\n\r\n4;e=1\r\nbody\r\n0\r\nTrailer: t\r\n\r\n"),
             "HTTP/1.1 302 Found\r\nLocation: http://api.test/base/v1?a#b\r\nContent-Length: 2\r\n\r\nok",
             "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
             "HTTP/1.0 200 OK\r\n\r\nto the end"}};
}

} // namespace fuzz
