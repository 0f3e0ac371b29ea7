#include "memory/simulation.hpp"

#include "runner/impl_access.hpp"
#include "runner/runner_impl.hpp"

#include <boost/asio/executor_work_guard.hpp>

namespace testing {

void simulation::run_until(const std::function<bool()>& done) {
    const auto give_up = now_ + 24h;
    const auto work = asio::make_work_guard(context);
    context.restart();
    while (!done()) {
        if (context.poll_one() > 0) {
            continue;
        }
        if (alarms_.empty() || alarms_.begin()->first > give_up) {
            FAIL("the condition will never hold");
        }
        const auto alarm = alarms_.extract(alarms_.begin());
        now_ = std::max(now_, alarm.key());
        alarm.mapped()();
    }
}

void simulation::run_for(clock::duration time) {
    const auto end = now_ + time;
    call_at(end, [] {});
    run_until([&] { return now_ >= end; });
    context.restart();
    context.poll();
}

runner make_memory_runner(asio::io_context& context, options config, std::shared_ptr<memory_engine>& made,
                          std::shared_ptr<policy::gate> gate) {
    const auto make = [&made](const executor& strand, const options& checked) {
        return made = std::make_shared<memory_engine>(strand, checked);
    };
    return detail::impl_access::make<runner>(
        std::make_shared<detail::runner_impl>(context.get_executor(), std::move(gate), std::move(config), make));
}

options without_spares() {
    options config;
    config.pool.max_spares = 0;
    return config;
}

memory_rig::~memory_rig() {
    // After a failed REQUIRE, pending handlers may refer to variables that are gone.
    if (std::uncaught_exceptions() > 0) {
        return;
    }
    engine->choose_fault = [](step) { return fault::none; };
    engine->choose_delay = [](step) { return 0ms; };
    std::ignore = shut_down(shutdown_mode::cancel);
    run_for(1h);
    CHECK(engine->containers.empty());
    CHECK(join(engine->violations) == "");
    const auto left = runner.stats();
    CHECK(left.queued + left.running + left.reserved_memory_bytes + left.containers.total() == 0);
}

std::string memory_rig::stdout_of(request req) {
    const auto done = run(std::move(req));
    REQUIRE_MESSAGE(done->value.succeeded(), done->value.error);
    return done->value.out.data;
}

error_code memory_rig::shut_down(shutdown_mode mode) {
    std::optional<error_code> code;
    runner.async_shutdown(mode, [&](error_code error) { code = error; });
    run_until([&] { return code.has_value(); });
    return *code;
}

void memory_rig::fail_once(step where, fault how) {
    engine->choose_fault = [where, how](step reached) mutable {
        return reached == where ? std::exchange(how, fault::none) : fault::none;
    };
}

std::string memory_rig::take_history() {
    run_for(1ms);
    return join(std::exchange(engine->history, {}));
}

request fresh_run(std::string script) {
    return request::script(std::move(script));
}

request reuse_run(std::string script) {
    return request::script(std::move(script)).isolation(isolation::reuse).tenant("tenant");
}

} // namespace testing
