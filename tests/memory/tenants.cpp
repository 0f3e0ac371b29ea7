// What a server with many tenants sees and decides: a sandbox's events and usage, the gate's actions, and quotas.

#include "memory/memory_guest.hpp"
#include "memory/simulation.hpp"

using namespace testing;

namespace {

/// Refuses a tenant that has used over a minute of CPU time, in commands or in the background.
class metering_scheduler final : public scheduler {
public:
    void enqueue(const ticket& run) noexcept override { inner_->enqueue(run); }
    const ticket* next() noexcept override { return inner_->next(); }
    void dequeue(const ticket& run, bool admitted) noexcept override { inner_->dequeue(run, admitted); }

    void observe_usage(const ticket& run, const sandbox_usage& total) noexcept override {
        used[run.settings->tenant] = total.cpu;
        last_id = run.sandbox_id;
    }
    std::string reason_to_refuse(const ticket& run) noexcept override {
        return used[run.settings->tenant] > 1min ? "the free plan has one minute" : "";
    }

    std::map<std::string, std::chrono::microseconds> used;
    std::string last_id;

private:
    std::shared_ptr<scheduler> inner_ = schedulers::first_come_first_served();
};

/// Lets only the tenant "paying" act, and notes what it is asked.
struct paying_gate final : policy::gate {
    awaitable<policy::decision> decide(const request& /*req*/) override { co_return policy::decision::allow(); }
    awaitable<policy::decision> decide_action(policy::action what, const request& req) override {
        CHECK(req.values().argv.at(0) == to_string(what));
        asked.push_back(req.values().tenant + ' ' + req.values().argv.back());
        co_return req.values().tenant == "paying" ? policy::decision::allow() : policy::decision::block("pay first");
    }

    std::vector<std::string> asked;
};

} // namespace

TEST_CASE("the observer and a waiter learn each cause of a sandbox's end once, with its usage") {
    std::vector<std::string> events;
    std::optional<sandbox_report> observed;
    auto config = without_spares();
    config.observer = [&](const run_event& event) {
        if (event.type >= run_event::kind::finished) {
            events.push_back(std::string{event.tenant} + ' ' + std::string{event.sandbox_id});
        }
        observed = event.end != nullptr ? *event.end : observed;
    };
    memory_rig test{config};
    sandbox_options limits;
    auto cause = sandbox_end::closed;
    std::chrono::seconds expected = 100s;
    std::function<void(sandbox&)> end = [](sandbox&) {};
    SUBCASE("closed") {
        end = [](sandbox& box) { box = {}; };
    }
    SUBCASE("by a shutdown") {
        cause = sandbox_end::shutdown;
        end = [&](sandbox&) { CHECK_FALSE(test.shut_down(shutdown_mode::drain)); };
    }
    SUBCASE("idle, although it is measured and awaited") {
        cause = sandbox_end::idle;
        limits.idle_timeout = expected = 150s;
    }
    SUBCASE("at its lifetime") {
        cause = sandbox_end::lifetime;
        limits.lifetime = expected = 200s;
    }
    SUBCASE("lost") {
        cause = sandbox_end::lost;
        end = [&](sandbox&) { test.engine->containers.begin()->second->die(); };
    }
    auto box = test.runner.make_sandbox(request{}.tenant("acme"), limits);
    const auto id = box.id();
    const auto waiting = memory_rig::begin<sandbox_report>(box.async_wait());
    CHECK(test.get<sandbox_usage>(box.async_usage())->value.cpu == 0s);
    CHECK(test.engine->containers.empty());
    test.get<result>(box.async_run(fresh_run("burn")));
    test.run_for(50s);
    CHECK(test.get<sandbox_usage>(box.async_usage())->value.cpu == 50s);
    test.run_for(50s);
    end(box);

    const auto& report = test.finish(waiting)->value;
    CHECK(waiting->elapsed == expected);
    CHECK(report.cause == cause);
    CHECK(report.duration == expected);
    CHECK(report.usage.cpu >= expected - (cause == sandbox_end::lost ? 1s : 0s));
    CHECK(observed.value_or(sandbox_report{}).reason == report.reason);
    CHECK(observed.value_or(sandbox_report{}).usage.cpu == report.usage.cpu);
    CHECK(events == std::vector<std::string>(3, "acme " + id));
}

TEST_CASE("the loss of an idle sandbox that nobody awaits is noticed within seconds") {
    std::optional<sandbox_end> cause;
    auto config = without_spares();
    config.observer = [&](const run_event& event) { cause = event.end != nullptr ? event.end->cause : cause; };
    memory_rig test{config};
    const auto opened = test.get<sandbox>(test.runner.async_open(request{}));
    test.run_for(1min);
    test.engine->containers.begin()->second->die();
    test.run_for(11s);
    CHECK(cause == sandbox_end::lost);
    CHECK(test.runner.stats().running == 0);
}

TEST_CASE("a scheduler sees background CPU time, and refuses with its own reason") {
    const auto meter = std::make_shared<metering_scheduler>();
    auto config = without_spares();
    config.admission.scheduler = meter;
    memory_rig test{config};
    auto box = test.runner.make_sandbox(request{}.tenant("free"));
    test.get<result>(box.async_run(fresh_run("burn")));
    test.run_for(59s);
    CHECK(test.run(fresh_run("").tenant("free"))->value.succeeded());
    test.run_for(3s);
    const auto refused = test.run(fresh_run("").tenant("free"));
    CHECK(refused->code == errc::quota_exceeded);
    CHECK(refused->value.error == "the free plan has one minute");
    CHECK(test.get<sandbox>(test.runner.async_open(request{}.tenant("free")))->code == errc::quota_exceeded);
    CHECK(test.run(fresh_run("").tenant("other"))->value.succeeded());
    CHECK(meter->last_id == box.id());
}

TEST_CASE("a tenant's cap and an overload have different codes") {
    auto config = without_spares();
    config.admission.max_running = 2;
    config.admission.max_queued = 1;
    config.admission.scheduler = schedulers::fair_share(1);
    memory_rig test{config};
    const auto waiting = [](const char* tenant) { return fresh_run("").tenant(tenant).queue_timeout(1s); };
    const auto first = test.get<sandbox>(test.runner.async_open(request{}.tenant("a")));
    const auto capped = test.run(waiting("a"));
    CHECK(capped->code == errc::quota_exceeded);
    CHECK_HAS(capped->value.error, "'a' is at its limit of 1");

    const auto second = test.get<sandbox>(test.runner.async_open(request{}.tenant("b")));
    const auto queued = test.begin_run(waiting("c"));
    CHECK(test.run(waiting("c"))->code == errc::queue_full);
    CHECK(test.finish(queued)->code == errc::queue_timeout);
}

TEST_CASE("the gate is asked before a sandbox opens or is forked, and a refusal starts nothing") {
    const auto gate = std::make_shared<paying_gate>();
    memory_rig test{without_spares(), gate};
    const auto refused = test.get<sandbox>(test.runner.async_open(request{}.tenant("free")));
    CHECK(refused->code == errc::refused);
    CHECK(refused->value.error() == "pay first");
    CHECK(test.get<sandbox_report>(refused->value.async_wait())->value.cause == sandbox_end::not_opened);

    auto lazy = test.runner.make_sandbox(request{}.tenant("free"));
    const auto blocked = test.get<result>(lazy.async_run(fresh_run("")));
    CHECK(blocked->value.status == status::blocked);
    CHECK(blocked->value.err.data == "pay first\n");
    CHECK(test.get<file_report>(lazy.async_read_file("a"))->code == errc::refused);
    CHECK(test.get<port_stream>(lazy.async_connect(80))->code == errc::refused);
    CHECK(test.get<sandbox>(lazy.async_fork())->code == errc::refused);
    CHECK(test.take_history() == "");
    CHECK(gate->asked.back() == "free fork");

    gate->asked.clear();
    auto allowed = test.runner.make_sandbox(request{}.tenant("paying"));
    for (int count = 0; count < 2; ++count) {
        CHECK(test.get<result>(allowed.async_run(fresh_run("")))->value.succeeded());
    }
    CHECK(join(gate->asked) == "paying open_sandbox");
}
