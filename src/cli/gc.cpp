// cofferdam gc

#include "cli/application.hpp"

#include <iostream>

namespace cofferdam::cli {
namespace {

awaitable<int> sweep_containers(application& app) {
    const auto [error, report] = co_await app.runner().async_sweep(with_error);
    if (!error || report.containers > 0) {
        std::cout << "removed " << report.containers << (report.containers == 1 ? " container\n" : " containers\n");
    }
    if (error) {
        print_message(report.error);
    }
    co_return error ? exit_error : 0;
}

} // namespace

int collect_garbage(const invocation& args) {
    application app{args};
    app.run(sweep_containers(app));
}

} // namespace cofferdam::cli
