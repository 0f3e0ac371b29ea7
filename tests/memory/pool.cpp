#include "memory/simulation.hpp"

#include <filesystem>

using namespace testing;

TEST_CASE_FIXTURE(memory_rig, "an idle container goes at the idle timeout, and a busy one at its lifetime") {
    CHECK(stdout_of(reuse_run("name")) == "c1");
    run_for(59s);
    CHECK(stdout_of(reuse_run("name")) == "c1");
    run_for(66s);
    CHECK(engine->containers.empty());

    CHECK(stdout_of(reuse_run("sleep:3599000 name").timeout(2h)) == "c2");
    CHECK(stdout_of(reuse_run("sleep:2000 name")) == "c2");
    CHECK(stdout_of(reuse_run("name")) == "c3");
}

TEST_CASE("a full pool evicts the container that has been idle for longest") {
    auto config = without_spares();
    config.pool.max_containers = 3;
    memory_rig test{config};
    const auto container_of = [&](const char* tenant) {
        test.run_for(1s);
        return test.stdout_of(reuse_run("name").tenant(tenant));
    };
    std::string names;
    for (const char* tenant : {"a", "b", "c", "a", "d", "a", "c", "b"}) {
        names += container_of(tenant);
    }
    CHECK(names == "c1c2c3c1c4c1c3c5");
    CHECK(test.runner.stats().containers_evicted == 2);
}

TEST_CASE("a busy tenant does not keep the only container from an earlier run of another") {
    auto config = without_spares();
    config.pool.max_containers = 1;
    config.admission.enabled = false;
    memory_rig test{config};
    std::vector<shared_completion<result>> runs;
    for (const char* tenant : {"busy", "quiet", "busy", "busy"}) {
        runs.push_back(test.begin_run(reuse_run("sleep:1000").tenant(tenant)));
    }
    for (auto expected = 1s; const auto& done : runs) {
        CHECK(test.finish(done)->elapsed == expected++);
    }
}

TEST_CASE("hundreds of tenants each get their own container back") {
    auto config = without_spares();
    config.admission.enabled = false;
    memory_rig test{config};
    for (int round = 0; round < 2; ++round) {
        for (int tenant = 1; tenant <= 200; ++tenant) {
            REQUIRE(test.stdout_of(reuse_run("name").tenant(std::to_string(tenant))) == 'c' + std::to_string(tenant));
        }
    }
}

TEST_CASE("repeated demand keeps fresh containers started ahead, until it stops") {
    memory_rig test{options{}};
    test.engine->choose_delay = [](step which) { return which == step::start ? 300ms : 0ms; };
    CHECK(test.run(fresh_run(""))->elapsed == 300ms);
    CHECK(test.run(fresh_run(""))->elapsed == 300ms);
    test.run_for(1s);
    CHECK(test.run(fresh_run(""))->elapsed == 0ms);
    test.run_for(2min);
    CHECK(test.engine->containers.empty());
}

TEST_CASE_FIXTURE(memory_rig, "a prewarm moves on when its workspace's folder is replaced") {
    const folder base;
    const auto replace_folder = [&](const char* old_name) {
        std::filesystem::rename(base / "work", base / old_name);
        std::filesystem::create_directory(base / "work");
    };
    std::filesystem::create_directory(base / "work");
    const auto req = fresh_run("").workspace(base / "work");
    CHECK(get<container_report>(runner.async_prewarm(req, 2))->value.containers == 2);

    replace_folder("first");
    stdout_of(req);
    run_for(10min);
    CHECK(engine->containers.size() == 2);
    CHECK_FALSE(engine->containers.contains("c1"));

    replace_folder("second");
    get<container_report>(runner.async_prewarm(req, 0));
    run_for(10min);
    CHECK(engine->containers.empty());
}

TEST_CASE_FIXTURE(memory_rig, "a removal that fails is tried again until the engine confirms it") {
    engine->choose_fault = [](step which) { return which == step::remove ? fault::error : fault::none; };
    stdout_of(fresh_run(""));
    run_for(1min);
    CHECK(engine->containers.size() == 1);
    engine->choose_fault = [](step) { return fault::none; };
    run_for(5s);
    CHECK(engine->containers.empty());
    CHECK_FALSE(shut_down(shutdown_mode::drain));
}

TEST_CASE("a run that looked its folder up before the replacement does not take the prewarm back") {
    auto config = without_spares();
    config.admission.max_running = 1;
    memory_rig test{config};
    const folder base;
    std::filesystem::create_directory(base / "work");
    const auto req = fresh_run("").workspace(base / "work");
    test.begin_run(fresh_run("sleep:5000"));
    const auto outdated = test.begin_run(req);
    test.run_for(1s);

    std::filesystem::rename(base / "work", base / "old");
    std::filesystem::create_directory(base / "work");
    test.get<container_report>(test.runner.async_prewarm(req, 1));
    CHECK_HAS(test.finish(outdated)->value.error, "it has been replaced");
    CHECK(test.stdout_of(fresh_run("name").workspace(base / "work")) == "c2");
}
