// Cancellation and shutdown, after each number of the loop's handlers.

#include "testing/faults.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

using namespace testing;

namespace {

/// A run with every phase: policy gate, audit, workspace lock, check-out, files in, the command, files out and sync.
struct whole_run {
    [[nodiscard]] options logged(options settings = test_options()) const {
        settings.policy.audit_log = base / "audit";
        return settings;
    }

    outcome_ptr begin(rig& test_rig) {
        nonce = random_name();
        const auto files =
            std::make_shared<workspaces>(test_rig.context.get_executor(), backing_store, base / "folders");
        return test_rig.begin(
            reused("touch $(<in) && cat in").file("in", nonce).collect("in").tenant("a").stored_workspace(files));
    }

    /// The result agrees with what happened to the files.
    void check(const outcome& done) const {
        INFO(done.status, ": ", done.error);
        const bool stored = backing_store->list({"a", ""}).contains(nonce);
        if (done.code) {
            CHECK((done.code == asio::error::operation_aborted || done.code == errc::shut_down));
            CHECK(nonce.starts_with(done.out.data));
            CHECK((done.sandboxed || !stored));
            CHECK((done.out.data.empty() || stored));
        } else {
            CHECK((done.exit_code == 0 && done.out.data == nonce && stored));
            CHECK(done.succeeded() == done.files.contains("in"));
        }
        CHECK(shell("find " + base / "folders" + " -name " + nonce).out.empty() == !stored);
    }

    folder base;
    std::shared_ptr<store> backing_store = open_sqlite_store(base / "store");
    std::string nonce;
};

/// False if `done` came to hold first.
bool take_steps(rig& test_rig, int steps, const std::function<bool()>& done) {
    test_rig.context.restart();
    for (int step = 0; step < steps && !done(); ++step) {
        test_rig.context.run_one_for(30s);
    }
    return !done();
}

/// Where each try starts a container, the gaps grow.
int next_of(int steps) {
    return steps + 1 + (steps / 4);
}

} // namespace

TEST_CASE_FIXTURE(whole_run, "a run in a waiting container is cancelled after every single step") {
    {
        rig test_rig{logged()};
        for (int steps = 0, ended_first = 0; ended_first < 3; ++steps) {
            check(*test_rig.finish(begin(test_rig)));
            test_rig.settle();
            const auto done = begin(test_rig);
            ended_first += take_steps(test_rig, steps, [&] { return done->completions > 0; }) ? 0 : 1;
            done->cancel();
            check(*test_rig.finish(done));
        }
        CHECK(test_rig.runner.stats().outcomes[status::cancelled] >= 10);
    }
    const auto decided_and_not_ended =
        R"(map(select(.event == "decision").run) - map(select(.event == "outcome").run))";
    CHECK(output_of(std::string{"jq -cs '"} + decided_and_not_ended + "' " + base / "audit") == "[]\n");
}

TEST_CASE_FIXTURE(recovery_rig, "a run is cancelled while its container starts") {
    for (int steps = 0, reached_command = 0; reached_command == 0; steps = next_of(steps)) {
        const auto done = begin(fresh("sleep 600"));
        context.restart();
        for (int step = 0; step < steps && context.run_one_for(2s) > 0; ++step) {
        }
        done->cancel();
        CHECK(finish(done)->status == status::cancelled);
        reached_command += done->sandboxed ? 1 : 0;
        until([&] { return runner.stats().containers.total() == 0; });
    }
    check_recovered();
}

TEST_CASE("a shutdown of either kind comes at any step of a run") {
    recovery_rig leak_check;
    std::optional<whole_run> whole{std::in_place};
    bool early = true;
    for (int steps = 0, round = 0; early; steps = next_of(steps), ++round) {
        const auto mode = round % 3 == 2 ? shutdown_mode::drain : shutdown_mode::cancel;
        rig test_rig{whole->logged()};
        const auto done = whole->begin(test_rig);
        early = take_steps(test_rig, steps, [&] { return done->completions > 0; });
        int shutdowns = 0;
        test_rig.runner.async_shutdown(mode, [&](error_code error) {
            CHECK_FALSE(error);
            CHECK(done->completions == 1);
            ++shutdowns;
        });
        test_rig.until([&] { return shutdowns > 0; });
        whole->check(*done);
        CHECK((mode == shutdown_mode::cancel || done->succeeded()));
    }
    whole.reset();
    leak_check.check_recovered();
}

TEST_CASE("a shutdown comes at any step of a sandbox's opening and first command") {
    recovery_rig leak_check;
    bool early = true;
    for (int steps = 0; early; steps = next_of(next_of(steps))) {
        rig test_rig;
        auto test_sandbox = test_rig.runner.make_sandbox(fresh(""));
        const auto done = rig::begin_deferred(test_sandbox.async_run(fresh("sleep 600 & echo ran").shell("main")));
        early = take_steps(test_rig, steps, [&] { return done->completions > 0; });
        test_rig.runner.async_shutdown(shutdown_mode::cancel, [](error_code error) { CHECK_FALSE(error); });
        test_rig.finish(done);
        CHECK_MESSAGE((done->code == asio::error::operation_aborted || done->code == errc::shut_down ||
                       done->code == errc::sandbox_closed || (done->succeeded() && done->out.data == "ran\n")),
                      done->error);
    }
    leak_check.check_recovered();
}
