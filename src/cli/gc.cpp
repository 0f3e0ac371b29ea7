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

awaitable<int> remove_garbage(application& app, snapshot_filter filter) {
    // The containers go first, because a snapshot stays while one uses it.
    const int code = co_await sweep_containers(app);
    if (code != 0 || !filter.include_named) {
        co_return code;
    }
    const auto [error, report] = co_await app.runner().async_remove_snapshots(filter, with_error);
    if (const auto count = report.removed.size(); count > 0 || !error) {
        std::cout << "removed " << count << (count == 1 ? " snapshot\n" : " snapshots\n");
    }
    if (error) {
        print_message(report.error);
    }
    co_return error ? exit_error : 0;
}

} // namespace

int collect_garbage(const invocation& args) {
    application app{args};
    app.run(remove_garbage(app, args.snapshots));
}

} // namespace cofferdam::cli
