// How a pool key gets a container from another key.

#include "memory/simulation.hpp"

using namespace testing;

namespace {

request with_memory(std::uint64_t mebibytes, std::string tenant = "a") {
    return reuse_run("name").tenant(std::move(tenant)).memory(mebibytes << 20U);
}

} // namespace

TEST_CASE_FIXTURE(memory_rig, "a new tenant takes a prewarmed container that nobody has used") {
    engine->choose_delay = [](step which) { return which == step::start ? 400ms : 0ms; };
    for (const auto& model : {fresh_run("").pids(50), reuse_run("").tenant("").pids(60)}) {
        get<container_report>(runner.async_prewarm(model, 1));
        for (const char* tenant : {"a", "b"}) {
            const auto done = run(model.with_script("ls file:x").isolation(isolation::reuse).tenant(tenant));
            CHECK(done->value.succeeded());
            CHECK(done->elapsed == 0ms);
            run_for(1s);
        }
    }
    CHECK(runner.stats().warm_hits == 4);
}

TEST_CASE_FIXTURE(memory_rig, "a container that has served a run never goes to another tenant under reuse") {
    get<container_report>(runner.async_prewarm(reuse_run("").tenant(""), 1));
    CHECK(stdout_of(reuse_run("name")) == "c1");
    run_for(1s);
    CHECK(stdout_of(reuse_run("name").tenant("a")) == "c2");
    run_for(1s);
    CHECK(stdout_of(reuse_run("name").tenant("b")) == "c3");
}

TEST_CASE("a stream of new tenants makes the pool keep spares, and one tenant does not") {
    memory_rig host{options{}};
    host.engine->choose_delay = [](step which) { return which == step::start ? 400ms : 0ms; };
    const auto time_for = [&](const char* tenant) {
        const auto elapsed = host.run(reuse_run("").tenant(tenant))->elapsed;
        host.run_for(1s);
        return elapsed;
    };
    CHECK(time_for("a") == 400ms);
    CHECK(host.engine->containers.size() == 1);
    CHECK(time_for("b") == 400ms);
    CHECK(time_for("c") == 0ms);
    CHECK(time_for("d") == 0ms);
    host.run_for(1h);
    CHECK(host.engine->containers.empty());
}

TEST_CASE_FIXTURE(memory_rig, "a prewarm that is taken back removes its idle containers at once") {
    get<container_report>(runner.async_prewarm(fresh_run(""), 3));
    for (const std::size_t count : {1UL, 0UL}) {
        get<container_report>(runner.async_prewarm(fresh_run(""), count));
        run_for(1ms);
        CHECK(engine->containers.size() == count);
    }
}

TEST_CASE("another limit takes the same tenant's container, even from a full pool and during its reset") {
    auto config = without_spares();
    config.pool.max_containers = 1;
    memory_rig host{config};
    host.engine->changes_limits = true;
    host.engine->choose_delay = [](step which) { return which == step::reset ? 5ms : 0ms; };
    CHECK(host.stdout_of(with_memory(1024)) == "c1");
    CHECK(host.stdout_of(with_memory(64)) == "c1");
    CHECK_HAS(host.take_history(), "c1 limits 67108864, c1 run name");
    CHECK(host.stdout_of(with_memory(128, "b")) == "c2");
}

TEST_CASE_FIXTURE(memory_rig, "limits that keep alternating get a container each") {
    engine->changes_limits = true;
    for (int round = 0; round < 20; ++round) {
        stdout_of(with_memory(1024));
        stdout_of(with_memory(64));
    }
    take_history();
    CHECK(stdout_of(with_memory(1024)) != stdout_of(with_memory(64)));
    CHECK(take_history().find("limits") == std::string::npos);
    CHECK(runner.stats().containers_started == 2);
}

TEST_CASE_FIXTURE(memory_rig, "a container whose limits could not be changed is replaced") {
    engine->changes_limits = true;
    CHECK(stdout_of(with_memory(1024)) == "c1");
    SUBCASE("the engine refuses") {
        fail_once(step::change_memory_limit, fault::error);
    }
    SUBCASE("the guest dies of the lower limit") {
        fail_once(step::ping, fault::error);
    }
    CHECK(stdout_of(with_memory(64)) == "c2");
    run_for(1s);
    CHECK(engine->containers.size() == 1);
}
