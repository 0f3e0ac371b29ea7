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

subject::subject(options settings) : runner(context.get_executor(), policy::allow_all(), std::move(settings)) {}

subject::~subject() {
    // After a failure the loop may hold handlers that refer to a caller's variables.
    if (std::uncaught_exceptions() == 0) {
        runner.async_shutdown(shutdown_mode::cancel, [](error_code) {});
        drive();
    }
}

void subject::drive() {
    context.restart();
    context.run();
}

void subject::repeat(series& into, const request& asked, std::size_t count, std::size_t width) {
    std::function<void()> next = [&] {
        if (count > 0) {
            --count;
            runner.async_run(asked, [&, start = clock::now()](error_code, const result& outcome) {
                into.milliseconds.push_back(milliseconds_since(start));
                require_success(outcome);
                next();
            });
        }
    };
    for (std::size_t i = 0; i < width; ++i) {
        next();
    }
    drive();
}

result subject::once(const request& asked) {
    result kept;
    runner.async_run(asked, [&](error_code, result outcome) { kept = std::move(outcome); });
    drive();
    require_success(kept);
    return kept;
}

void subject::prewarm(const request& model, std::size_t count) {
    runner.async_prewarm(model, count, [](error_code error, const container_report& done) {
        if (error) {
            throw std::runtime_error{done.error};
        }
    });
    drive();
}

options on(engine_kind engine) {
    options settings;
    settings.engine = engine;
    settings.pool.max_spares = 0;
    settings.pool.idle_timeout = std::chrono::hours{1};
    return settings;
}

std::string name_of(engine_kind engine) {
    return engine == engine_kind::docker_api ? "docker-api" : "docker-cli";
}

request reused(std::string script) {
    return request::script(std::move(script)).isolation(isolation::reuse);
}

void require_success(const result& outcome) {
    if (!outcome.succeeded() || !outcome.sandboxed) {
        throw std::runtime_error{"a run failed: " + std::string{to_string(outcome.status)} + ' ' + outcome.error +
                                 outcome.err.data};
    }
}

void repeat_blocking(series& into, const std::function<void()>& work, std::size_t count, std::size_t width) {
    const auto share = [&] {
        std::vector<double> times;
        for (std::size_t i = 0; i < count / width; ++i) {
            const auto start = clock::now();
            work();
            times.push_back(milliseconds_since(start));
        }
        return times;
    };
    std::vector<std::future<std::vector<double>>> threads;
    threads.reserve(width);
    for (std::size_t i = 0; i < width; ++i) {
        threads.push_back(std::async(width == 1 ? std::launch::deferred : std::launch::async, share));
    }
    for (auto& thread : threads) {
        const auto times = thread.get();
        into.milliseconds.insert(into.milliseconds.end(), times.begin(), times.end());
    }
}

void for_rate(series& into, const std::function<void(series&)>& work) {
    const auto start = clock::now();
    work(into);
    into.busy_seconds += milliseconds_since(start) / 1000;
}

} // namespace bench
