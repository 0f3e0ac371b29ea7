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

class recording final : public byte_stream {
public:
    explicit recording(std::string_view input = {}) : parts_(parts_of(input, input.size() % 2 == 1)) {}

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
    request::networking asked;
    asked.api_bridge = "http://api.test/base";
    asked.api_paths = {"/v1"};
    asked.api_headers = {{"X-Key", "secret"}};
    asked.allowed_hosts = {"listed.test", "*.below.test:8080", "[2001:db8::1]:443"};
    return routes{asked};
}

route checked_route(const routes& ways, http::request_header<>& head) {
    if (head.target().starts_with('/')) {
        auto way = ways.to_api(head.method_string(), head.target(), head[http::field::authorization],
                               [](std::string_view token) { return token == "good"; });
        const auto path = way.target.substr(0, way.target.find('?')) + '/';
        require(way.where.host == "api.test" && path.starts_with("/base/v1/"));
        require(!contains(path, "/../") && !contains(path, "/%2e%2e/") && !contains(path, "\\"));
        return way;
    }
    auto way = ways.by_proxy(head.method_string(), head.target());
    const auto where = way.where.text();
    require(where == "listed.test:80" || where == "listed.test:443" || where == "[2001:db8::1]:443" ||
            where.ends_with(".below.test:8080"));
    require(way.checked && where.find_first_of("/@\\ ") == std::string::npos);
    return way;
}

/// The next hop must find one whole message, and nothing after it.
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

awaitable<void> pass_request(std::string_view input) {
    const auto ways = make_routes();
    recording client{input};
    recording server;
    message<true> asked{client, 1024};
    co_await asked.read_head();
    const auto way = checked_route(ways, asked.head());
    if (way.raw) {
        co_return;
    }
    asked.head().target(way.target);
    server.written = asked.head_for_next_hop(way.fields);
    co_await asked.pass_body(server);
    const auto sent = read_back<true>(server.written);
    require(sent.target() == way.target && sent.count(http::field::host) == 1);
    require(sent.count(http::field::content_length) + sent.count(http::field::transfer_encoding) <= 1);
    require(way.checked || (sent.count("X-Key") == 1 && sent["X-Key"] == "secret"));
}

awaitable<void> pass_answer(std::string_view input) {
    recording server{input};
    recording client;
    message<false> answer{server, 1024};
    co_await answer.read_head();
    answer.head().set(http::field::location, make_routes().relocate(answer.head()[http::field::location]));
    client.written = answer.head_for_next_hop();
    co_await answer.pass_body(client);
    require(read_back<false>(client.written).result_int() == answer.head().result_int());
}

bool check(std::string_view input) {
    asio::io_context context{1};
    std::exception_ptr thrown;
    asio::co_spawn(context, input.starts_with("HTTP/") ? pass_answer(input) : pass_request(input),
                   [&](const std::exception_ptr& error) { thrown = error; });
    context.run();
    try {
        if (thrown) {
            std::rethrow_exception(thrown);
        }
    } catch (const refusal& why) {
        require(read_back<false>(answer_for(why)).result_int() == why.status);
    } catch (const disconnected&) {
        return false;
    }
    return !thrown;
}

} // namespace

target proxy() {
    return {"proxy",
            check,
            {"CONNECT [2001:db8::1]:443 HTTP/1.1\r\n\r\n", "CONNECT Listed.test.:443 HTTP/1.0\r\n\r\n",
             "POST http://a.below.test:8080/x?y HTTP/1.1\r\nHost: other\r\nContent-Length: 4\r\n\r\nbody",
             ("PUT /v1/a%20b/.c?d=/../ HTTP/1.1\r\nAuthorization: Bearer good\r\nX_Key: own\r\nConnection: X-Key\r\n"
              "Transfer-Encoding: chunked\r\n\r\n4;e=1\r\nbody\r\n0\r\nTrailer: t\r\n\r\n"),
             "HTTP/1.1 302 Found\r\nLocation: http://api.test/base/v1?a#b\r\nContent-Length: 2\r\n\r\nok",
             "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
             "HTTP/1.0 200 OK\r\n\r\nto the end"}};
}

} // namespace fuzz
