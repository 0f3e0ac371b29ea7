// An application with an HTTP API of its own. The commands that it runs call that API, each as its tenant, and can
// reach nothing else.

#include <cofferdam/runner.hpp>
#include <cofferdam/tokens.hpp>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include <iostream>

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using namespace cofferdam;

asio::awaitable<void> serve_api(tcp::acceptor& acceptor, std::shared_ptr<tokens> api_tokens) {
    std::map<std::string, int> open_orders;
    open_orders["acme"] = 3;
    open_orders["globex"] = 5;
    for (;;) {
        auto client = co_await acceptor.async_accept(asio::use_awaitable);
        boost::beast::flat_buffer buffer;
        http::request<http::empty_body> http_request;
        co_await http::async_read(client, buffer, http_request, asio::use_awaitable);

        // The tenant comes from the verified token, never from other data that the command sends.
        const auto claims = api_tokens->verify(http_request[http::field::authorization], "shop");
        http::response<http::string_body> response{claims ? http::status::ok : http::status::unauthorized, 11};
        response.body() = claims
                              ? claims.tenant + " has " + std::to_string(open_orders[claims.tenant]) + " open orders\n"
                              : claims.error;
        response.prepare_payload();
        co_await http::async_write(client, response, asio::use_awaitable);
    }
}

asio::awaitable<void> run_commands(tcp::acceptor& acceptor, std::shared_ptr<tokens> api_tokens) {
    options settings;
    settings.network.tokens = std::move(api_tokens);
    runner command_runner{co_await asio::this_coro::executor, policy::allow_all(), settings};
    const auto request_template =
        request::script(R"(
        call() { curl -s -H "Authorization: Bearer $COFFERDAM_API_TOKEN" "$COFFERDAM_API_URL$@"; }
        call /orders
        call /admin -o /dev/null -w '%{http_code}\n')")
            .api_bridge("http://127.0.0.1:" + std::to_string(acceptor.local_endpoint().port()))
            .api_method("GET")
            .api_path("/orders")
            .token_audience("shop");
    for (const std::string tenant : std::array{"acme", "globex"}) {
        const auto run_result = co_await command_runner.async_run(request{request_template}.tenant(tenant));
        std::cout << run_result.out.data;
    }
    acceptor.close();
}

int main() {
    asio::io_context context;
    tcp::acceptor acceptor{context, {asio::ip::address_v4::loopback(), 0}};
    const auto api_tokens = std::make_shared<tokens>();
    asio::co_spawn(context, serve_api(acceptor, api_tokens), asio::detached);
    auto finished = asio::co_spawn(context, run_commands(acceptor, api_tokens), asio::use_future);
    context.run();
    finished.get();
}
