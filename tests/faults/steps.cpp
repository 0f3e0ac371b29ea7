// Cancellation and shutdown, after each number of the loop's handlers.

#include "testing/faults.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

using namespace testing;

namespace {

/// A run with every phase: gate, audit, turn, hydration, files in, the command, files out and sync.
struct whole_run {
    [[nodiscard]] options logged(options settings = test_options()) const {
        settings.policy.audit_log = base / "audit";
        return settings;
    }

    pending begin(rig& box) {
        nonce = random_name();
        const auto files = std::make_shared<workspaces>(box.context.get_executor(), kept, base / "folders");
        return box.begin(
            reused("touch $(<in) && cat in").file("in", nonce).collect("in").tenant("a").stored_workspace(files));
    }

    /// The result agrees with what happened to the files.
    void check(const outcome& done) const {
        INFO(done.status, ": ", done.error);
        const bool stored = kept->list({"a", ""}).contains(nonce);
        if (done.code) {
            CHECK((done.code == asio::error::operation_aborted || done.code == errc::shut_down));
            CHECK(nonce.starts_with(done.out.data));
            CHECK((done.sandboxed || !stored));
            CHECK((done.out.data.empty() || stored));
        } else {
            CHECK((done.succeeded() && done.out.data == nonce && stored));
        }
        CHECK(shell("find " + base / "folders" + " -name " + nonce).out.empty() == !stored);
    }

    folder base;
    std::shared_ptr<store> kept = open_sqlite_store(base / "store");
    std::string nonce;
};

/// False if `done` came to hold first.
bool take_steps(rig& box, int steps, const std::function<bool()>& done) {
    box.context.restart();
    for (int step = 0; step < steps && !done(); ++step) {
        box.context.run_one_for(30s);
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
        rig box{logged()};
        for (int steps = 0, ended_first = 0; ended_first < 3; ++steps) {
            check(*box.finish(begin(box)));
            box.settle();
            const auto done = begin(box);
            ended_first += take_steps(box, steps, [&] { return done->completions > 0; }) ? 0 : 1;
            done->cancel();
            check(*box.finish(done));
        }
        CHECK(box.runner.stats().outcomes[status::cancelled] >= 10);
    }
    const auto decided_and_not_ended =
        R"(map(select(.event == "decision").run) - map(select(.event == "outcome").run))";
    CHECK(output_of(std::string{"jq -cs '"} + decided_and_not_ended + "' " + base / "audit") == "[]\n");
}

TEST_CASE_FIXTURE(recovering, "a run is cancelled while its container starts") {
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
    recovering witness;
    std::optional<whole_run> whole{std::in_place};
    bool early = true;
    for (int steps = 0, round = 0; early; steps = next_of(steps), ++round) {
        const auto mode = round % 3 == 2 ? shutdown_mode::drain : shutdown_mode::cancel;
        rig box{whole->logged()};
        const auto done = whole->begin(box);
        early = take_steps(box, steps, [&] { return done->completions > 0; });
        int shutdowns = 0;
        box.runner.async_shutdown(mode, [&](error_code error) {
            CHECK_FALSE(error);
            CHECK(done->completions == 1);
            ++shutdowns;
        });
        box.until([&] { return shutdowns > 0; });
        whole->check(*done);
        CHECK((mode == shutdown_mode::cancel || done->succeeded()));
    }
    whole.reset();
    witness.check_recovered();
}

TEST_CASE("a shutdown comes at any step of a sandbox's opening and first command") {
    recovering witness;
    bool early = true;
    for (int steps = 0; early; steps = next_of(next_of(steps))) {
        rig box;
        auto place = box.runner.make_sandbox(fresh(""));
        const auto done = rig::begin_deferred(place.async_run(fresh("sleep 600 & echo ran").shell("main")));
        early = take_steps(box, steps, [&] { return done->completions > 0; });
        box.runner.async_shutdown(shutdown_mode::cancel, [](error_code error) { CHECK_FALSE(error); });
        box.finish(done);
        CHECK_MESSAGE((done->code == asio::error::operation_aborted || done->code == errc::shut_down ||
                       done->code == errc::sandbox_closed || (done->succeeded() && done->out.data == "ran\n")),
                      done->error);
    }
    witness.check_recovered();
}
