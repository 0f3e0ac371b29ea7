#include "harness.hpp"

#include <future>

namespace bench {

using namespace cofferdam;

scratch_folder::scratch_folder() {
    std::string name = std::filesystem::temp_directory_path() / "cofferdam-benchmark-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr || (::getuid() == 0 && ::chown(name.c_str(), 1000, 1000) != 0)) {
        throw std::runtime_error{"cannot make a folder"};
    }
    path = name;
}

scratch_folder::~scratch_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
}

benchmark_runner::benchmark_runner(options settings)
    : runner(context.get_executor(), policy::allow_all(), std::move(settings)) {}

benchmark_runner::~benchmark_runner() {
    // After a failure the loop may hold handlers that refer to a caller's variables.
    if (std::uncaught_exceptions() == 0) {
        runner.async_shutdown(shutdown_mode::cancel, [](error_code) {});
        run_until_idle();
    }
}

void benchmark_runner::run_until_idle() {
    context.restart();
    context.run();
}

void benchmark_runner::repeat(series& samples, const request& run_request, std::size_t count, std::size_t concurrency) {
    std::function<void()> start_next = [&] {
        if (count > 0) {
            --count;
            const auto start = clock::now();
            auto next = run_request;
            if (next.values().isolation == isolation::clean) {
                next.tenant(std::to_string(runs_begun++ % tenants));
            }
            runner.async_run(std::move(next), [&, start](error_code, const result& outcome) {
                samples.milliseconds.push_back(milliseconds_since(start));
                require_success(outcome);
                start_next();
            });
        }
    };
    for (std::size_t i = 0; i < concurrency; ++i) {
        start_next();
    }
    run_until_idle();
}

result benchmark_runner::run_once(const request& run_request) {
    result run_result;
    runner.async_run(run_request, [&](error_code, result outcome) { run_result = std::move(outcome); });
    run_until_idle();
    require_success(run_result);
    return run_result;
}

void benchmark_runner::prewarm(const request& request_template, std::size_t count) {
    runner.async_prewarm(request_template, count, [](error_code error, const container_report& prewarm_report) {
        if (error) {
            throw std::runtime_error{prewarm_report.error};
        }
    });
    run_until_idle();
}

options options_for(engine_kind engine) {
    options settings;
    settings.engine = engine;
    settings.pool.max_spares = 0;
    settings.pool.idle_timeout = std::chrono::hours{1};
    return settings;
}

std::string engine_name(engine_kind engine) {
    return engine == engine_kind::docker_api ? "docker-api" : "docker-cli";
}

request reuse_request(std::string script) {
    return request::script(std::move(script)).isolation(isolation::reuse).tenant("tenant");
}

request clean_request(std::string script) {
    return request::script(std::move(script)).isolation(isolation::clean);
}

void require_success(const result& outcome) {
    if (!outcome.succeeded() || !outcome.sandboxed) {
        throw std::runtime_error{"a run failed: " + std::string{to_string(outcome.status)} + ' ' + outcome.error +
                                 outcome.err.data};
    }
}

void repeat_blocking(series& samples, const std::function<void()>& action, std::size_t count, std::size_t concurrency) {
    const auto time_calls = [&] {
        std::vector<double> times;
        for (std::size_t i = 0; i < count / concurrency; ++i) {
            const auto start = clock::now();
            action();
            times.push_back(milliseconds_since(start));
        }
        return times;
    };
    std::vector<std::future<std::vector<double>>> threads;
    threads.reserve(concurrency);
    for (std::size_t i = 0; i < concurrency; ++i) {
        threads.push_back(std::async(concurrency == 1 ? std::launch::deferred : std::launch::async, time_calls));
    }
    for (auto& thread : threads) {
        const auto times = thread.get();
        samples.milliseconds.insert(samples.milliseconds.end(), times.begin(), times.end());
    }
}

void measure_rate(series& samples, const std::function<void(series&)>& action) {
    const auto start = clock::now();
    action(samples);
    samples.busy_seconds += milliseconds_since(start) / 1000;
}

} // namespace bench
