#include "engine/docker/http_client.hpp"

#include "base/failure.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <system_error>

namespace cofferdam {
namespace {

namespace http = boost::beast::http;

http::request<http::string_body> make_http_request(http_call call) {
    http::request<http::string_body> req;
    req.method_string(call.method);
    req.target(call.target);
    req.set(http::field::host, "docker");
    req.set(http::field::content_type, call.content_type);
    req.set(http::field::connection, call.upgrade ? "Upgrade" : "close");
    if (call.upgrade) {
        req.set(http::field::upgrade, "tcp");
    }
    req.body() = std::move(call.body);
    req.prepare_payload();
    return req;
}

} // namespace

awaitable<std::string> call_docker(unix_socket& socket, std::string socket_path, http_call call,
                                   clock::time_point deadline) {
    const bool upgrade = call.upgrade;
    const auto req = make_http_request(std::move(call));
    boost::beast::flat_buffer buffer;
    http::response_parser<http::string_body> parser;
    parser.body_limit(16UL << 20U);
    const watchdog timeout{socket.get_executor(), deadline, [&socket] {
                               error_code ignored;
                               socket.close(ignored);
                           }};
    try {
        // Asio would open the socket without close-on-exec, and a child of the host would then keep a container's stdin
        // open.
        const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0) {
            throw boost::system::system_error{errno, boost::system::generic_category()};
        }
        socket.assign(asio::local::stream_protocol{}, fd);
        const asio::local::stream_protocol::endpoint endpoint{socket_path};
        co_await socket.async_connect(endpoint, asio::use_awaitable);
        co_await http::async_write(socket, req, asio::use_awaitable);
        co_await http::async_read(socket, buffer, parser, asio::use_awaitable);
    } catch (const boost::system::system_error& thrown) {
        const auto subject = "the socket " + quote(socket_path);
        if (timeout.fired()) {
            throw no_answer_in_time{subject};
        }
        throw std::system_error{thrown.code(), subject};
    }
    auto response = parser.release();
    if (response.result_int() >= 400) {
        const auto message = text_of(member(parse_json(response.body()), "message"));
        throw docker_api_error{response.result_int(), one_line(message.empty() ? response.body() : message)};
    }
    co_return upgrade ? boost::beast::buffers_to_string(buffer.data()) : std::move(response.body());
}

} // namespace cofferdam
