// cofferdam doctor

#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/container_probe.hpp"
#include "cli/doctor_checks.hpp"

#include <algorithm>
#include <iostream>

#include <sys/resource.h>

namespace cofferdam::cli {
namespace {

/// Prints the findings, and returns the exit code for them.
int print_findings(const std::vector<finding>& findings) {
    for (const auto& entry : findings) {
        std::cout << printable(entry.line()) << '\n';
    }
    return std::ranges::count(findings, finding::level::fail, &finding::severity) > 0 ? 1 : 0;
}

awaitable<int> examine_engine(application& app, const invocation& args) {
    const auto [unavailable, info] = co_await app.runner().async_probe(probe_mode::cached, with_error);
    if (unavailable) {
        co_return print_findings({{finding::level::fail, "engine", info.error}});
    }
    auto req = args.defaults.with_script(std::string{probe_script}).output_limit(max_probe_output);
    if (args.runner_options.engine == engine_kind::kubernetes) {
        req.env(probe_udp_variable, "1");
    }
    // A limit that refuses the trial is left out of the next, so that it does not hide the other findings.
    error_code error;
    result trial;
    std::vector<std::string> refusals;
    for (;;) {
        std::tie(error, trial) = co_await app.runner().async_run(req, with_error);
        if (error != errc::limit_unenforceable || !drop_refused_limit(req, trial.error)) {
            break;
        }
        refusals.push_back(trial.error);
    }
    auto findings = diagnose(args.runner_options, args.settings(), info, error, trial);
    for (const auto& refusal : refusals) {
        report_refused_limit(findings, refusal);
    }
    if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        findings.push_back(judge_descriptor_limit("open files of this program", limit.rlim_cur,
                                                  "Each container takes about 6, so raise 'ulimit -Hn' for more."));
    }
    co_return print_findings(findings);
}

} // namespace

int doctor(const invocation& args) {
    application app{args};
    app.run(examine_engine(app, args));
}

} // namespace cofferdam::cli
