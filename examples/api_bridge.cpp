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

asio::awaitable<void> serve_api(tcp::acceptor& door, std::shared_ptr<tokens> keys) {
    std::map<std::string, int> open_orders;
    open_orders["acme"] = 3;
    open_orders["globex"] = 5;
    for (;;) {
        auto client = co_await door.async_accept(asio::use_awaitable);
        boost::beast::flat_buffer buffer;
        http::request<http::empty_body> asked;
        co_await http::async_read(client, buffer, asked, asio::use_awaitable);

        // The tenant comes from the token, and never from what the command says.
        const auto claims = keys->verify(asked[http::field::authorization], "shop");
        http::response<http::string_body> answer{claims ? http::status::ok : http::status::unauthorized, 11};
        answer.body() = claims ? claims.tenant + " has " + std::to_string(open_orders[claims.tenant]) + " open orders\n"
                               : claims.error;
        answer.prepare_payload();
        co_await http::async_write(client, answer, asio::use_awaitable);
    }
}

asio::awaitable<void> application(tcp::acceptor& door, std::shared_ptr<tokens> keys) {
    options settings;
    settings.network.tokens = std::move(keys);
    runner sandboxes{co_await asio::this_coro::executor, policy::allow_all(), settings};
    const auto model = request::script(R"(
        call() { curl -s -H "Authorization: Bearer $COFFERDAM_API_TOKEN" "$COFFERDAM_API_URL$@"; }
        call /orders
        call /admin -o /dev/null -w '%{http_code}\n')")
                           .api_bridge("http://127.0.0.1:" + std::to_string(door.local_endpoint().port()))
                           .api_method("GET")
                           .api_path("/orders")
                           .token_audience("shop");
    for (const std::string tenant : std::array{"acme", "globex"}) {
        const auto done = co_await sandboxes.async_run(request{model}.tenant(tenant));
        std::cout << done.out.data;
    }
    door.close();
}

int main() {
    asio::io_context context;
    tcp::acceptor door{context, {asio::ip::address_v4::loopback(), 0}};
    const auto keys = std::make_shared<tokens>();
    asio::co_spawn(context, serve_api(door, keys), asio::detached);
    auto done = asio::co_spawn(context, application(door, keys), asio::use_future);
    context.run();
    done.get();
}
