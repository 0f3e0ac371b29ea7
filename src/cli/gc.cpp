// cofferdam gc

#include "cli/application.hpp"

#include <iostream>

namespace cofferdam::cli {
namespace {

/// Prints what a step has removed and why it has failed, and returns the exit code.
int report_removal(std::size_t count, std::string_view kind, error_code error, std::string_view cause) {
    if (!error || count > 0) {
        std::cout << "removed " << count << ' ' << kind << (count == 1 ? "\n" : "s\n");
    }
    if (error) {
        print_message(cause);
    }
    return error ? exit_error : 0;
}

awaitable<int> remove_garbage(application& app, snapshot_filter filter) {
    // The containers go first, because a snapshot stays while one uses it.
    const auto [sweep_error, swept] = co_await app.runner().async_sweep(with_error);
    const int code = report_removal(swept.containers, "container", sweep_error, swept.error);
    if (code != 0 || !filter.include_named) {
        co_return code;
    }
    const auto [error, report] = co_await app.runner().async_remove_snapshots(filter, with_error);
    co_return report_removal(report.removed.size(), "snapshot", error, report.error);
}

} // namespace

int collect_garbage(const invocation& args) {
    application app{args};
    app.run(remove_garbage(app, args.snapshots));
}

} // namespace cofferdam::cli
