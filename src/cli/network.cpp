// cofferdam network create

#include "cli/application.hpp"

#include <boost/asio/as_tuple.hpp>

#include <unistd.h>

namespace cofferdam::cli {
namespace {

awaitable<int> create(application& app, std::string name) {
    const auto [error, report] =
        co_await app.runner().async_create_network(std::move(name), asio::as_tuple(asio::use_awaitable));
    if (error) {
        throw std::runtime_error{report.error};
    }
    co_return co_await app.write(STDOUT_FILENO, report.gateway + '\n');
}

} // namespace

int create_network(const invocation& given) {
    application app{given};
    app.run(create(app, given.operand));
}

} // namespace cofferdam::cli
