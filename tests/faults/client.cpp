// A `docker` that misbehaves in ways that a real one cannot be asked to, while the file `armed` exists.

#include "testing/faults.hpp"

using namespace testing;

namespace {

/// Returns how a run ends while the client's subcommands `verbs` are replaced by the script `replacement`.
outcome_ptr run_with_fault(const folder& client_folder, const std::string& verbs, const std::string& replacement) {
    auto config = with_client_script(client_folder, verbs + ") if [[ -e armed ]]; then " + replacement + "; fi ;;");
    config.start_timeout = config.stop_timeout = config.probe_timeout = 4s;
    recovery_rig fixture{config};
    client_folder.write("armed", "");
    auto done = fixture.run(fresh("echo ran"));
    CHECK(done->status == status::error);
    CHECK_FALSE(done->sandboxed);
    fixture.settle();
    std::filesystem::remove(client_folder / "armed");
    // A failed probe is remembered for that long.
    fixture.run_for(done->code == errc::engine_unavailable ? 2100ms : 0ms);
    fixture.check_recovered();
    return done;
}

} // namespace

TEST_CASE("a client that hangs is ended, with what it has started") {
    const folder client_folder;
    CHECK(run_with_fault(client_folder, "run", "sleep 600 & echo $! >pid; wait")->code == errc::start_timeout);
    output_of("gone() { ! grep -qs 'sleeping' /proc/$1/status; }; eventually gone " + client_folder.read("pid"));
}

TEST_CASE("a client that prints rubbish, or exits early, fails the start with its own message") {
    const folder client_folder;
    for (const auto& [replacement, message] : {std::pair{"echo Welcome aboard; exit", "Welcome aboard"},
                                               {"exec yes without end", "without end"},
                                               {"echo no room >&2; exit 125", "no room"},
                                               {"exit 0", "no reason given"}}) {
        const auto done = run_with_fault(client_folder, "run", replacement);
        CHECK(done->code == errc::start_failed);
        CHECK_HAS(done->error, message);
    }
}

TEST_CASE("a client that answers everything with rubbish is no engine") {
    const folder client_folder;
    CHECK(run_with_fault(client_folder, "*", "echo '<html>'; exit")->code == errc::engine_unavailable);
}

TEST_CASE("a container whose removal fails is removed later") {
    const folder client_folder;
    CHECK(run_with_fault(client_folder, "run | rm", R"([[ $1 == run ]] && shift 3 && docker create "$@" >&2; exit 1)")
              ->code == errc::start_failed);
}

TEST_CASE("a creation that reaches the engine after the removal is removed too") {
    const folder client_folder;
    // The first removal finds nothing, and then the container appears.
    const auto done = run_with_fault(client_folder, "run | rm", R"(
        if [[ $1 == run ]]; then shift 3; printf '%s\0' "$@" >late; exec sleep 600; fi
        if [[ -e late ]]; then xargs -0 docker create <late; rm late; echo No such container >&2; exit 1; fi)");
    CHECK(done->code == errc::start_timeout);
}

TEST_CASE("a runner that is destroyed removes what it still can, beside a container that will not go") {
    const folder client_folder;
    recovery_rig leak_check;
    {
        // The first container is never made, and its removal always fails. The second is, and can go once `ready`.
        auto config = with_client_script(client_folder, R"(
            run) if [[ -e first ]]; then shift 3; docker create "$@" >&2; else echo "$*" >first; fi; exit 1 ;;
            rm) if [[ ! -e ready ]] || grep -qF -- "${!#}" first; then echo stuck >&2; exit 1; fi ;;)");
        asio::io_context context;
        std::optional<runner> short_lived{std::in_place, context.get_executor(), policy::allow_all(), config};
        for (int i = 0; i < 2; ++i) {
            const auto done = rig::begin_deferred(short_lived->async_run(fresh("true")));
            context.run();
            context.restart();
            CHECK(done->code == errc::start_failed);
        }
        CHECK(own_containers() != "");
        client_folder.write("ready", "");
        short_lived.reset();
        context.run();
        CHECK(own_containers() == "");
    }
    leak_check.check_recovered();
}
