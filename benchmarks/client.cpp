// Compares calls through the Python package with the same calls from C++, and with other ways to run them from Python.

#include "harness.hpp"

#include <boost/asio/use_future.hpp>

#include <array>
#include <cstdio>
#include <sstream>

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::size_t calls_per_round = 500;

/// Runs one round of client.py, which prints a line for each sample: its workload, its method and its time.
void measure_from_python(report& results) {
    // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): the command is a constant of the build.
    auto* pipe = ::popen(CLIENT_COMMAND, "r");
    for (std::array<char, 256> line{}; pipe != nullptr && std::fgets(line.data(), line.size(), pipe) != nullptr;) {
        std::istringstream fields{line.data()};
        std::string workload;
        std::string method;
        double milliseconds = 0;
        if (std::getline(fields, workload, '\t') && std::getline(fields, method, '\t') && fields >> milliseconds) {
            results.row(workload, method).milliseconds.push_back(milliseconds);
        }
    }
    if (pipe == nullptr || ::pclose(pipe) != 0) {
        throw std::runtime_error{"benchmarks/client.py has failed"};
    }
}

} // namespace

void measure_client(report& results, std::size_t rounds) {
    const std::string under_clean = "A call under clean";
    const std::string in_sandbox = "A call in a sandbox";
    benchmark_runner host{options_for(engine_kind::docker_cli)};
    host.prewarm(clean_request("true"), 1);
    auto box = host.runner.make_sandbox(request::script(""));
    const auto run_in_sandbox = [&] {
        auto done = box.async_run(request::script("true"), boost::asio::use_future);
        host.run_until_idle();
        require_success(done.get());
    };
    run_in_sandbox();
    for (std::size_t round = 0; round < rounds; ++round) {
        host.repeat(results.row(under_clean, "C++"), clean_request("true"), calls_per_round);
        repeat_blocking(results.row(in_sandbox, "C++"), run_in_sandbox, calls_per_round);
        measure_from_python(results);
    }

    const auto p50 = [&](const std::string& workload, const char* method) {
        return results.row(workload, method).p50();
    };
    for (const auto& workload : {under_clean, in_sandbox}) {
        for (const char* method : {"Runner", "AsyncRunner"}) {
            results.expect_at_most(workload + ": " + method + "'s p50 less C++'s, ms",
                                   p50(workload, method) - p50(workload, "C++"), 0.5);
        }
    }
    const std::string exec = "An exec from Python";
    results.expect_at_least(exec + ": docker exec's p50 / the Inspect provider's",
                            p50(exec, "docker exec") / p50(exec, "the Inspect provider"), 20);
    const std::string program = "A small program from Python";
    for (const char* method : {"subprocess.run on the host", "SWE-ReX in Docker"}) {
        results.expect_at_least(program + ": " + method + " / runner.python, p50",
                                p50(program, method) / p50(program, "runner.python under clean"), 3);
    }
}

} // namespace bench
