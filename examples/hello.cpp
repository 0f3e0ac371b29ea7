#include <cofferdam/runner.hpp>

#include <boost/asio.hpp>

#include <iostream>

namespace asio = boost::asio;
using namespace std::chrono_literals;

asio::awaitable<void> hello() {
    cofferdam::runner runner{co_await asio::this_coro::executor, cofferdam::policy::allow_all()};
    auto result = co_await runner.async_run(cofferdam::request::script("python3 -c 'print(6*7)'").timeout(5s));
    std::cout << result.out.data;
}

int main() {
    asio::io_context context;
    auto done = asio::co_spawn(context, hello(), asio::use_future);
    context.run();
    done.get();
}
