// cofferdam image pull

#include "cli/application.hpp"

#include <unistd.h>

namespace cofferdam::cli {
namespace {

awaitable<int> pull_and_print_id(application& app, std::string name) {
    const auto [error, report] = co_await app.runner().async_pull_image(std::move(name), with_error);
    if (error) {
        throw std::runtime_error{report.error};
    }
    co_return co_await app.write(STDOUT_FILENO, report.id + '\n');
}

} // namespace

int pull_image(const invocation& args) {
    application app{args};
    app.run(pull_and_print_id(app, args.operand));
}

} // namespace cofferdam::cli
