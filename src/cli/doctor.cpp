// cofferdam doctor

#include "cli/application.hpp"
#include "cli/container_probe.hpp"
#include "cli/doctor_checks.hpp"

#include <algorithm>
#include <iostream>

namespace cofferdam::cli {
namespace {

/// Prints the findings, and returns the exit code for them.
int print_findings(const std::vector<finding>& findings) {
    for (const auto& entry : findings) {
        std::cout << entry.line() << '\n';
    }
    return std::ranges::count(findings, finding::level::fail, &finding::severity) > 0 ? 1 : 0;
}

awaitable<int> examine_engine(application& app, const invocation& args) {
    const auto [unavailable, info] = co_await app.runner().async_probe(probe_mode::cached, with_error);
    if (unavailable) {
        co_return print_findings({{finding::level::fail, "engine", info.error}});
    }
    auto settings = args.settings;
    settings.script = probe_script;
    settings.output_limit = max_probe_output;
    if (args.runner_options.engine == engine_kind::kubernetes) {
        settings.env[probe_udp_variable] = "1";
    }
    const auto [error, trial] = co_await app.runner().async_run(request{std::move(settings)}, with_error);
    co_return print_findings(diagnose(args.runner_options, args.settings, info, error, trial));
}

} // namespace

int doctor(const invocation& args) {
    application app{args};
    app.run(examine_engine(app, args));
}

} // namespace cofferdam::cli
