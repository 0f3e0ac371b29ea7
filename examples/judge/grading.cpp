#include "grading.hpp"

#include <cofferdam/exceptions.hpp>

#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <thread>

namespace judge {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using cofferdam::limit_kind;
using cofferdam::request;

request compile_request(const request& model, const submission& entry) {
    auto compile = entry.language == language::c
                       ? model.with_argv({"gcc", "-O2", "-pipe", "-o", "main", "-x", "c", "-", "-lm"})
                             .collect("main")
                             .memory(1UL << 30U)
                       : model.with_python("import sys; compile(sys.stdin.read(), 'main.py', 'exec')");
    return std::move(compile).input(entry.source).cpu_time(10s).output_limit(64UL << 10U);
}

request case_request(const request& model, const submission& entry, const cofferdam::result& compiled) {
    auto run = entry.language == language::c
                   ? model.with_argv({"./main"})
                         .file("main", compiled.files.at("main"), compiled.file_modes.at("main"))
                         .stack_size(entry.memory)
                   : model.with_python(entry.source);
    // The verdict goes by CPU time, which does not depend on the load. The timeout only ends a program that sleeps.
    run.cpu_time(entry.cpu_time).timeout((5 * entry.cpu_time) + 1s).memory(entry.memory);
    return std::move(run).output_limit(1UL << 20U, cofferdam::overflow::stop);
}

std::string_view without_trailing_space(std::string_view text) {
    return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

std::string_view verdict_of(const cofferdam::result& run, const test_case& test) {
    if (run.limit_hit == limit_kind::cpu_time || run.limit_hit == limit_kind::wall_time) {
        return "time limit";
    }
    if (run.limit_hit == limit_kind::memory) {
        return "memory limit";
    }
    if (run.limit_hit == limit_kind::output) {
        return "output limit";
    }
    if (!run.succeeded()) {
        return "runtime error";
    }
    return without_trailing_space(run.out.data) == without_trailing_space(test.expected_output) ? "accepted"
                                                                                                : "wrong answer";
}

} // namespace

cofferdam::options runner_options() {
    const std::size_t cores = std::max(std::thread::hardware_concurrency(), 2U);
    cofferdam::options options;
    options.engine = cofferdam::engine_kind::docker_api;
    options.require_tenant = true;
    options.admission.max_running = 2 * cores;
    options.admission.scheduler = cofferdam::schedulers::fair_share(cores);
    // Each combination of language and memory limit has containers of its own.
    options.pool.max_containers = 8 * cores;
    return options;
}

asio::awaitable<grade_report> grade(cofferdam::runner& runner, std::string image, submission entry) {
    const auto model = request::script({}).image(image).isolation(cofferdam::isolation::clean).tenant(entry.tenant);
    const auto compiled = co_await runner.async_run(compile_request(model, entry), cofferdam::throw_with_cause);
    grade_report report;
    report.compiler_output = compiled.err.data + compiled.warning;
    if (!compiled.succeeded() || (entry.language == language::c && !compiled.files.contains("main"))) {
        report.cases.assign(entry.cases.size(), {"compile error"});
        co_return report;
    }

    const auto each_case = case_request(model, entry, compiled);
    std::vector<decltype(runner.async_run(each_case))> runs;
    runs.reserve(entry.cases.size());
    for (const auto& test : entry.cases) {
        runs.push_back(runner.async_run(request{each_case}.input(test.input)));
    }
    // Cancelling this coroutine cancels every run of the group.
    auto group = asio::experimental::make_parallel_group(std::move(runs));
    const auto [order, errors, results] =
        co_await group.async_wait(asio::experimental::wait_for_one_error(), asio::use_awaitable);
    for (const auto index : order) {
        if (errors[index]) {
            throw cofferdam::operation_error{errors[index], results[index].error};
        }
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
        report.cases.push_back({verdict_of(results[i], entry.cases[i]), results[i].cpu, results[i].peak_memory_bytes});
    }
    co_return report;
}

} // namespace judge
