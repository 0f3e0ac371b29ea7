#include "engine/docker/http_client.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <charconv>

namespace cofferdam {
namespace {

namespace http = boost::beast::http;

http::request<http::string_body> make_request(http_call call) {
    http::request<http::string_body> request;
    request.method_string(call.method);
    request.target(call.target);
    request.set(http::field::host, "docker");
    request.set(http::field::content_type, call.content_type);
    request.set(http::field::connection, call.upgrade ? "Upgrade" : "close");
    if (call.upgrade) {
        request.set(http::field::upgrade, "tcp");
    }
    request.body() = std::move(call.body);
    request.prepare_payload();
    return request;
}

/// The 41 of "1.41", or 0.
int minor_of(std::string_view version) {
    int minor = 0;
    if (version.starts_with("1.")) {
        std::from_chars(version.data() + 2, version.data() + version.size(), minor);
    }
    return minor;
}

} // namespace

awaitable<std::string> call_docker(unix_socket& socket, std::string socket_path, http_call call,
                                   clock::time_point deadline) {
    const bool upgrade = call.upgrade;
    const auto request = make_request(std::move(call));
    boost::beast::flat_buffer buffer;
    http::response_parser<http::string_body> parser;
    parser.body_limit(16UL << 20U);
    const watchdog guard{socket.get_executor(), deadline, [&socket] {
                             error_code ignored;
                             socket.close(ignored);
                         }};
    try {
        // Asio would open it without close-on-exec, and a child of the host would then keep a container's stdin open.
        const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd < 0) {
            throw boost::system::system_error{errno, boost::system::generic_category()};
        }
        socket.assign(asio::local::stream_protocol{}, fd);
        const asio::local::stream_protocol::endpoint engine{socket_path};
        co_await socket.async_connect(engine, asio::use_awaitable);
        co_await http::async_write(socket, request, asio::use_awaitable);
        co_await http::async_read(socket, buffer, parser, asio::use_awaitable);
    } catch (const boost::system::system_error& thrown) {
        throw std::runtime_error{"the socket " + quote(socket_path) +
                                 (guard.fired() ? " did not answer in time" : ": " + thrown.code().message())};
    }
    auto response = parser.release();
    if (response.result_int() >= 400) {
        const auto message = text_of(member(parse_json(response.body()), "message"));
        throw std::runtime_error{one_line(message.empty() ? response.body() : message)};
    }
    co_return upgrade ? boost::beast::buffers_to_string(buffer.data()) : std::move(response.body());
}

std::string negotiate_version(std::string_view version_json) {
    constexpr int oldest = 41; // Docker 20.10, the first with cgroup namespaces.
    constexpr int preferred = 44;
    const auto answer = parse_json(version_json);
    const auto newest = text_of(member(answer, "ApiVersion"));
    if (minor_of(newest) < oldest) {
        throw std::runtime_error{"it speaks API version " + quote(newest) + ", and 1.41 (Docker 20.10) is needed"};
    }
    const int least = minor_of(text_of(member(answer, "MinAPIVersion")));
    return "1." + std::to_string(std::max(least, std::min(preferred, minor_of(newest))));
}

} // namespace cofferdam
