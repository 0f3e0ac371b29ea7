// An HTTP server on loopback that streams a script's output, and cancels the script when the client leaves.
// It prints its port. Then: curl --no-buffer --data-binary 'for n in 1 2 3; do echo $n; sleep 1; done' 127.0.0.1:PORT
// It has no authentication: any local user can run commands in its sandbox.

#include <cofferdam/runner.hpp>

#include <boost/asio.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <iostream>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;

// `||` waits for the first success, so both of its sides report errors by returning.
constexpr auto no_throw = asio::as_tuple(asio::use_awaitable);

asio::awaitable<void> until_client_leaves(tcp::socket& client) {
    std::array<char, 256> ignored{};
    for (;;) {
        const auto [error, size] = co_await client.async_read_some(asio::buffer(ignored), no_throw);
        if (error) {
            co_return;
        }
    }
}

asio::awaitable<void> stream_run(cofferdam::runner& runner, tcp::socket& client, std::string script) {
    // Leaving this function in any way destroys the handle, which cancels the command.
    auto [start_error, command] = co_await runner.async_start(cofferdam::request::script(script).input(""), no_throw);
    if (start_error == asio::error::operation_aborted) {
        co_return;
    }
    http::response<http::empty_body> response{start_error ? http::status::service_unavailable : http::status::ok, 11};
    response.set(http::field::content_type, "text/plain");
    response.keep_alive(false);
    response.chunked(true);
    http::response_serializer<http::empty_body> serializer{response};
    auto [error, size] = co_await http::async_write_header(client, serializer, no_throw);

    // The next read waits for this write, so a slow client slows the command and nothing piles up.
    while (!error) {
        const auto [read_error, output] = co_await command.async_read(no_throw);
        error = read_error;
        if (!read_error) {
            std::tie(error, size) =
                co_await asio::async_write(client, http::make_chunk(asio::buffer(output.data)), no_throw);
        }
    }
    if (error == asio::error::eof) {
        const auto [wait_error, result] = co_await command.async_wait(no_throw);
        const auto status_line = "[" + (wait_error ? result.error : std::string{to_string(result.status)}) + "]\n";
        co_await asio::async_write(client, http::make_chunk(asio::buffer(status_line)), no_throw);
        co_await asio::async_write(client, http::make_chunk_last(), no_throw);
    }
}

asio::awaitable<void> serve(cofferdam::runner& runner, tcp::socket client) {
    using namespace asio::experimental::awaitable_operators;
    boost::beast::flat_buffer buffer;
    http::request<http::string_body> request;
    co_await http::async_read(client, buffer, request, asio::use_awaitable);
    // A web page can post to loopback too. Browsers mark such requests with an Origin header, so those are refused.
    if (request.method() == http::verb::post && request.count(http::field::origin) == 0) {
        co_await (stream_run(runner, client, request.body()) || until_client_leaves(client));
    }
}

asio::awaitable<void> listen(cofferdam::runner& runner, tcp::acceptor& acceptor) {
    for (;;) {
        auto client = co_await acceptor.async_accept(asio::use_awaitable);
        asio::co_spawn(acceptor.get_executor(), serve(runner, std::move(client)), asio::detached);
    }
}

} // namespace

int main() {
    asio::io_context context;
    cofferdam::options options;
    options.observer = [](const cofferdam::run_event& event) {
        if (event.outcome != nullptr) {
            std::cout << "run " << event.id << ": " << to_string(event.outcome->status) << '\n' << std::flush;
        }
    };
    cofferdam::runner runner{context.get_executor(), cofferdam::policy::allow_all(), options};

    asio::signal_set signals{context, SIGINT, SIGTERM};
    signals.async_wait([&](cofferdam::error_code, int) {
        runner.async_shutdown(cofferdam::shutdown_mode::cancel, [&](cofferdam::error_code) { context.stop(); });
    });
    tcp::acceptor acceptor{context, {asio::ip::address_v4::loopback(), 0}};
    std::cout << acceptor.local_endpoint().port() << '\n' << std::flush;
    asio::co_spawn(context, listen(runner, acceptor), asio::detached);
    context.run();
}
