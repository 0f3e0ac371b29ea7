// cofferdam network create

#include "cli/application.hpp"
#include "engine/docker/responses.hpp"

#include <unistd.h>

namespace cofferdam::cli {
namespace {

awaitable<int> create_and_print_gateway(application& app, std::string name, network_peers peers) {
    const auto [error, report] = co_await app.runner().async_create_network(name, peers, with_error);
    if (error) {
        throw std::runtime_error{report.error};
    }
    if (report.gateway.empty()) {
        throw std::runtime_error{no_gateway_warning(name)};
    }
    co_return co_await app.write(STDOUT_FILENO, report.gateway + '\n');
}

} // namespace

int create_network(const invocation& args) {
    application app{args};
    app.run(create_and_print_gateway(app, args.operand,
                                     args.connect_peers ? network_peers::connected : network_peers::isolated));
}

} // namespace cofferdam::cli
