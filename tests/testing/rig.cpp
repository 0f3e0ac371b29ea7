#include "testing/rig.hpp"

#include <boost/asio/executor_work_guard.hpp>

#include <unistd.h>

namespace testing {

options test_options() {
    options settings;
    settings.engine = engine_name() == "docker-api" ? engine_kind::docker_api : engine_kind::docker_cli;
    if (engine_name() == "kubernetes") {
        settings.engine = engine_kind::kubernetes;
    } else if (engine_name() == "oci") {
        settings.engine = engine_kind::oci;
    }
    settings.pool.max_spares = 0;
    settings.probe_timeout = 30s; // Other tests keep the engine busy.
    return settings;
}

request fresh(std::string script) {
    return request::script(std::move(script));
}

request reused(std::string script) {
    return request::script(std::move(script)).isolation(isolation::reuse).tenant("tenant");
}

request for_new_tenant(request req) {
    return std::move(req).isolation(isolation::clean).tenant(random_name());
}

request cleaned(std::string script) {
    return for_new_tenant(fresh(std::move(script)));
}

std::string own_containers() {
    return output_of("set -o pipefail; containers_of " + std::to_string(::getpid()));
}

void with_enough_time(std::chrono::milliseconds first, const std::function<bool(std::chrono::milliseconds)>& attempt) {
    for (auto limit = first; !attempt(limit); limit *= 2) {
        REQUIRE_MESSAGE(limit < 1min, "the command never got there");
    }
}

rig::rig(options settings, std::shared_ptr<policy::gate> gate)
    : runner(context.get_executor(), std::move(gate), std::move(settings)) {}

rig::~rig() {
    // After a failed REQUIRE, pending handlers may refer to variables that are gone.
    if (std::uncaught_exceptions() > 0) {
        return;
    }
    std::optional<error_code> shutdown;
    runner.async_shutdown(shutdown_mode::cancel, [&](error_code error) { shutdown = error; });
    context.restart();
    context.run();
    CHECK((shutdown == expected_shutdown));
    CHECK(own_containers() == "");
}

outcome_ptr rig::begin(request req) {
    return begin_deferred(runner.async_run(std::move(req)));
}

outcome_ptr rig::finish(outcome_ptr run) {
    until([&] { return run->completions > 0; });
    return run;
}

std::string stdout_of(const outcome_ptr& done) {
    REQUIRE_MESSAGE(done->succeeded(), done->status, " ", done->error, done->out.data, done->err.data);
    return done->out.data;
}

container_report rig::prewarm(request template_request, std::size_t count) {
    std::optional<container_report> report;
    runner.async_prewarm(std::move(template_request), count, [&](error_code error, container_report received) {
        CHECK(error.failed() == !received.error.empty());
        report = std::move(received);
    });
    until([&] { return report.has_value(); });
    return *report;
}

void rig::until(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + 2min;
    const auto work = asio::make_work_guard(context);
    context.restart();
    while (!done()) {
        if (std::chrono::steady_clock::now() > deadline) {
            FAIL("waited in vain");
        }
        context.run_one_for(5ms);
    }
}

void rig::until_exists(const std::string& path) {
    until([&] { return std::filesystem::exists(path); });
}

void rig::run_for(std::chrono::milliseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    until([&] { return std::chrono::steady_clock::now() >= end; });
}

void rig::settle() {
    until([&] { return runner.stats().containers.total() == runner.stats().containers.idle; });
}

void rig::await(asio::awaitable<void> task) {
    bool done = false;
    asio::co_spawn(context, std::move(task), [&](const std::exception_ptr& thrown) {
        done = true;
        if (thrown) {
            std::rethrow_exception(thrown);
        }
    });
    until([&] { return done; });
}

} // namespace testing
