// A `docker` that misbehaves in ways that a real one cannot be asked to, while the file `armed` exists.

#include "testing/faults.hpp"

using namespace testing;

namespace {

/// How a run ends while the client's `verbs` do `instead`.
pending under_fault(const folder& home, const std::string& verbs, const std::string& instead) {
    auto settings = with_client(home, verbs + ") if [[ -e armed ]]; then " + instead + "; fi ;;");
    settings.start_timeout = settings.stop_timeout = settings.probe_timeout = 4s;
    recovering box{settings};
    home.write("armed", "");
    auto done = box.run(fresh("echo ran"));
    CHECK(done->status == status::error);
    CHECK_FALSE(done->sandboxed);
    box.settle();
    std::filesystem::remove(home / "armed");
    // A failed probe is remembered for that long.
    box.run_for(done->code == errc::engine_unavailable ? 2100ms : 0ms);
    box.check_recovered();
    return done;
}

} // namespace

TEST_CASE("a client that hangs is ended, with what it has started") {
    const folder home;
    CHECK(under_fault(home, "run", "sleep 600 & echo $! >pid; wait")->code == errc::start_timeout);
    output_of("gone() { ! grep -qs 'sleeping' /proc/$1/status; }; eventually gone " + home.read("pid"));
}

TEST_CASE("a client that prints rubbish, or exits early, fails the start in its own words") {
    const folder home;
    for (const auto& [instead, words] : {std::pair{"echo Welcome aboard; exit", "Welcome aboard"},
                                         {"exec yes without end", "without end"},
                                         {"echo no room >&2; exit 125", "no room"},
                                         {"exit 0", "no reason given"}}) {
        const auto done = under_fault(home, "run", instead);
        CHECK(done->code == errc::start_failed);
        CHECK_HAS(done->error, words);
    }
}

TEST_CASE("a client that answers everything with rubbish is no engine") {
    const folder home;
    CHECK(under_fault(home, "*", "echo '<html>'; exit")->code == errc::engine_unavailable);
}

TEST_CASE("a container whose removal fails is removed later") {
    const folder home;
    CHECK(under_fault(home, "run | rm", R"([[ $1 == run ]] && shift 3 && docker create "$@" >&2; exit 1)")->code ==
          errc::start_failed);
}

TEST_CASE("a creation that reaches the engine after the removal is removed too") {
    const folder home;
    // The first removal finds nothing, and then the container appears.
    const auto done = under_fault(home, "run | rm", R"(
        if [[ $1 == run ]]; then shift 3; printf '%s\0' "$@" >late; exec sleep 600; fi
        if [[ -e late ]]; then xargs -0 docker create <late; rm late; echo No such container >&2; exit 1; fi)");
    CHECK(done->code == errc::start_timeout);
}

TEST_CASE("a runner that is destroyed removes what it still can, beside a container that will not go") {
    const folder home;
    recovering witness;
    {
        // The first container is never made, and its removal always fails. The second is, and can go once `ready`.
        auto settings = with_client(home, R"(
            run) if [[ -e first ]]; then shift 3; docker create "$@" >&2; else echo "$*" >first; fi; exit 1 ;;
            rm) if [[ ! -e ready ]] || grep -qF -- "${!#}" first; then echo stuck >&2; exit 1; fi ;;)");
        asio::io_context context;
        std::optional<runner> doomed{std::in_place, context.get_executor(), policy::allow_all(), settings};
        for (int i = 0; i < 2; ++i) {
            const auto done = rig::begin_deferred(doomed->async_run(fresh("true")));
            context.run();
            context.restart();
            CHECK(done->code == errc::start_failed);
        }
        CHECK(own_containers() != "");
        home.write("ready", "");
        doomed.reset();
        context.run();
        CHECK(own_containers() == "");
    }
    witness.check_recovered();
}
