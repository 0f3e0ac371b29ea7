#include "engine/http_exchange.hpp"

#include <boost/asio/redirect_error.hpp>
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

constexpr std::size_t max_engine_answer_bytes = 16UL << 20U;

http::request<http::string_body> make_http_request(http_call call) {
    http::request<http::string_body> req;
    req.method_string(call.method);
    req.target(call.target);
    req.set(http::field::host, "localhost");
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

socket_deadline::socket_deadline(unix_socket& socket, clock::time_point deadline)
    : deadline_(deadline), timeout_(socket.get_executor(), deadline, [&socket] {
          error_code ignored;
          socket.close(ignored);
      }) {}

void socket_deadline::throw_if_failed(error_code error, const std::string& peer) const {
    // An earlier step with the same deadline may have closed the socket just after its own work was done.
    if (error && (timeout_.fired() || clock::now() >= deadline_)) {
        throw no_answer_in_time{peer};
    }
    if (error) {
        throw std::system_error{error, peer};
    }
}

awaitable<void> connect_unix_socket(unix_socket& socket, std::string path, std::string peer,
                                    clock::time_point deadline) {
    if (path.size() >= sizeof(sockaddr_un::sun_path)) {
        throw std::system_error{ENAMETOOLONG, std::generic_category(), peer};
    }
    // Asio would open the socket without close-on-exec, and a child of the host would then keep a container's stdin
    // open.
    const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        throw std::system_error{errno, std::generic_category(), peer};
    }
    socket.assign(asio::local::stream_protocol{}, fd);
    const asio::local::stream_protocol::endpoint endpoint{path};
    const socket_deadline timeout{socket, deadline};
    error_code error;
    co_await socket.async_connect(endpoint, asio::redirect_error(asio::use_awaitable, error));
    timeout.throw_if_failed(error, peer);
}

struct http_exchange::reader {
    boost::beast::flat_buffer buffer;
    /// It is not eager, because a read would then wait for more although a whole line has arrived.
    http::response_parser<http::string_body> parser;
};

http_exchange::http_exchange(unix_socket& socket, std::string peer)
    : socket_(socket), peer_(std::move(peer)), reader_(std::make_unique<reader>()) {
    reader_->buffer.reserve(8UL << 10U);
    reader_->parser.body_limit(max_engine_answer_bytes);
}

http_exchange::~http_exchange() = default;

awaitable<unsigned> http_exchange::send(http_call call, clock::time_point deadline) {
    const auto req = make_http_request(std::move(call));
    const socket_deadline timeout{socket_, deadline};
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    co_await http::async_write(socket_, req, token);
    while (!error && !reader_->parser.is_header_done()) {
        co_await http::async_read_some(socket_, reader_->buffer, reader_->parser, token);
    }
    timeout.throw_if_failed(error, peer_);
    co_return reader_->parser.get().result_int();
}

awaitable<std::string> http_exchange::read_body(clock::time_point deadline) {
    const socket_deadline timeout{socket_, deadline};
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    while (!error && !reader_->parser.is_done()) {
        co_await http::async_read_some(socket_, reader_->buffer, reader_->parser, token);
    }
    timeout.throw_if_failed(error, peer_);
    co_return std::move(reader_->parser.get().body());
}

awaitable<std::optional<std::string>> http_exchange::read_line(clock::time_point deadline) {
    auto& body = reader_->parser.get().body();
    const socket_deadline timeout{socket_, deadline};
    error_code error;
    auto token = asio::redirect_error(asio::use_awaitable, error);
    while (!error && !reader_->parser.is_done() && body.find('\n') == std::string::npos) {
        co_await http::async_read_some(socket_, reader_->buffer, reader_->parser, token);
    }
    timeout.throw_if_failed(error, peer_);
    std::optional<std::string> line;
    if (const auto end = body.find('\n'); end != std::string::npos) {
        line = body.substr(0, end);
        body.erase(0, end + 1);
    }
    co_return line;
}

std::string http_exchange::surplus() const {
    return boost::beast::buffers_to_string(reader_->buffer.data());
}

} // namespace cofferdam
