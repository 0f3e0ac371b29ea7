// Compares calls through the Python package with the same calls from C++, and with other ways to run them from Python.

#include "harness.hpp"
#include "posix/descriptor.hpp"

#include <boost/asio/use_future.hpp>

#include <array>
#include <cstdio>
#include <sstream>

namespace bench {
namespace {

using namespace cofferdam;

/// Makes `count` calls of a workload from C++.
using turn = std::function<void(const std::string& workload, std::size_t count)>;

/// Runs one round of a Python script, whose lines have a workload, a method and a number. That is a sample's time,
/// except under the method "C++", where it asks for as many calls from here. The script then waits for a line on its
/// stdin.
void measure_from_python(report& results, const std::string& script, const turn& take_turn = {}) {
    const auto input = make_pipe();
    if (!input.read) {
        throw std::system_error{errno, std::generic_category(), "cannot make a pipe"};
    }
    const auto command =
        CLIENT_COMMAND + script + " </proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(input.read.get());
    // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): the command has only constants and two numbers.
    auto* pipe = ::popen(command.c_str(), "r");
    for (std::array<char, 256> line{}; pipe != nullptr && std::fgets(line.data(), line.size(), pipe) != nullptr;) {
        std::istringstream fields{line.data()};
        std::string workload;
        std::string method;
        double number = 0;
        if (!(std::getline(fields, workload, '\t') && std::getline(fields, method, '\t') && fields >> number)) {
            continue;
        }
        if (method == "C++") {
            take_turn(workload, static_cast<std::size_t>(number));
            write_all(input.write.get(), "\n");
        } else {
            results.row(workload, method).milliseconds.push_back(number);
        }
    }
    if (pipe == nullptr || ::pclose(pipe) != 0) {
        throw std::runtime_error{"benchmarks/" + script + " has failed"};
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
    // As in client.py, the first call of a turn is not timed.
    const auto take_turn = [&](const std::string& workload, std::size_t count) {
        if (workload == under_clean) {
            require_success(host.run_once(clean_request("true")));
            host.repeat(results.row(workload, "C++"), clean_request("true"), count);
        } else {
            run_in_sandbox();
            repeat_blocking(results.row(workload, "C++"), run_in_sandbox, count);
        }
    };
    for (std::size_t round = 0; round < rounds; ++round) {
        measure_from_python(results, "client.py", take_turn);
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

void measure_everyday_work(report& results, std::size_t rounds) {
    for (std::size_t round = 0; round < rounds; ++round) {
        measure_from_python(results, "work.py");
    }
    const std::initializer_list<std::pair<std::string, double>> targets{
        {"A Python file with five imports", 0.25},
        {"The same as source", 0.25},
        {"A program that ends with unittest.main()", 0.3},
        {"Printing 200,000 lines", 1.5},
        {"64 exercises, 1 at once", 0.28},
        {"64 exercises, 8 at once", 0.33},
        {"pytest on a small file", 0.5},
        {"A search in a read-only workspace of 1,000 files", 2},
        {"A command with 20 small files", 2},
        {"64 MiB of stdin", 3},
        {"32 MiB of output", 2},
        {"64 MiB of streamed output", 3},
        {"Writing and reading 32 MiB in a sandbox", 1}};
    for (const auto& [workload, most] : targets) {
        results.expect_at_most(workload + ": Runner / baseline, p50",
                               results.row(workload, "Runner").p50() / results.row(workload, "baseline").p50(), most);
    }
}

void measure_interpreter(report& results, std::size_t rounds) {
    for (std::size_t round = 0; round < rounds; ++round) {
        measure_from_python(results, "cells.py");
    }
    results.expect_at_least("A cell: ipykernel's p50 / Runner's",
                            results.row("A cell", "ipykernel").p50() / results.row("A cell", "Runner").p50(), 4);
    for (const std::string engine : {"docker-cli", "oci"}) {
        results.expect_at_least("The first cell: ipykernel's p50 / that in an open sandbox, " + engine,
                                results.row("The first cell", "ipykernel, with its start").p50() /
                                    results.row("The first cell", "in an open sandbox, " + engine).p50(),
                                10);
    }
}

void measure_forward(report& results, std::size_t rounds) {
    for (std::size_t round = 0; round < rounds; ++round) {
        measure_from_python(results, "forward.py");
    }
}

void measure_service(report& results, std::size_t rounds) {
    for (std::size_t round = 0; round < rounds; round += 2) {
        measure_from_python(results, "service.py");
    }
    const auto p50 = [&](const std::string& workload, const char* method) {
        return results.row(workload, method).p50();
    };
    const std::string programs = "164 programs, 8 at once";
    results.expect_at_least(programs + ": /run_code's rate / the host's",
                            p50(programs, "python3 on the host") / p50(programs, "/run_code"), 2);
    for (const std::string workload : {"A run under clean", "A command in a sandbox"}) {
        results.expect_at_most(workload + ": connect's p50 less Runner's, ms",
                               p50(workload, "connect") - p50(workload, "Runner"), 0.5);
    }
    for (const std::string workload : {"A quiet tenant's /v1/run", "A quiet tenant's /run_code"}) {
        results.expect_at_most(workload + ": beside a flood / alone, p50",
                               p50(workload, "beside 256 connections") / p50(workload, "alone"), 2);
    }
    for (const char* client : {"an idle WebSocket", "an idle WebSocket with TLS"}) {
        results.expect_at_most(std::string{"The service's memory for "} + client + ", of 1,000, KiB",
                               p50("KiB", client), 64);
    }
    // Those rows hold no times. They are the last ones, so references to the others stay valid.
    while (results.rows.back().workload == "KiB") {
        results.rows.pop_back();
    }
}

void measure_features(report& results, std::size_t rounds) {
    // A round has several turns already, and starts some forty containers.
    for (std::size_t round = 0; round < rounds; round += 3) {
        measure_from_python(results, "features.py");
    }
}

} // namespace bench
