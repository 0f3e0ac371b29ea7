// Each step that keeps one run from the next has a test that fails without it.

#include "clean/run_pairs.hpp"
#include "testing/faults.hpp"

#include <set>

using namespace testing;

namespace {

/// Returns options under which containers get the tests' own guest, which leaves `step` out. As in a pod, the
/// engine sets no kernel parameter.
options without_step(const folder& client_folder, const std::string& step) {
    output_of("install -D -m 755 '" GUEST_WITH_SKIPPABLE_STEPS "' " + client_folder / "mount/guest");
    return with_client_script(client_folder, R"sh(run) for argument; do
            shift
            case $argument in
                --volume=cofferdam-guest-*) set -- "$@" "--volume=$PWD/mount:/.cofferdam:ro" --env=SKIPPED_STEP=)sh" +
                                                 step + R"sh( ;;
                --sysctl=*) ;;
                *) set -- "$@" "$argument" ;;
            esac
        done ;;)sh");
}

} // namespace

TEST_CASE("without any one step, its pair of runs fails") {
    // These have test cases of their own.
    std::set<std::string> tested{"erase-memory", "verify-kernel-memory", "verify-unix-sockets"};
    for (const auto& pair : run_pairs()) {
        if (pair.step.empty()) {
            continue;
        }
        tested.insert(pair.step);
        const folder client_folder;
        rig fixture{without_step(client_folder, pair.step)};
        INFO(pair.step);
        CHECK(find_leak(fixture, pair) != "");
    }
    CHECK(join(tested) + '\n' == output_of("cd '" SOURCE_FOLDER R"sh(/src/guest'
        grep -rhoP 'step_enabled\("\K[^"]+' | LC_ALL=C sort -u | paste -sd, | sed 's/,/, /g')sh"));
}

TEST_CASE("with every step, the tests' guest passes") {
    const folder client_folder;
    rig fixture{without_step(client_folder, "none")};
    for (const auto& pair : run_pairs()) {
        INFO(pair.name);
        CHECK((pair.step.empty() ? "" : find_leak(fixture, pair)) == "");
    }
}

TEST_CASE("the guest's memory keeps nothing of a run, but would without that step") {
    {
        rig fixture;
        CHECK_FALSE(guest_remembers_run(fixture));
    }
    const folder client_folder;
    rig fixture{without_step(client_folder, "erase-memory")};
    CHECK(guest_remembers_run(fixture));
}

TEST_CASE("a Unix socket that outlives its run costs the container, but would not without that step") {
    for (const std::string step : {"none", "verify-unix-sockets"}) {
        const folder client_folder;
        rig fixture{without_step(client_folder, step)};
        fixture.run_stdout(cleaned(":"));
        // The kernel collects a command's own sockets at a moment of its choice, so this one is held from outside.
        output_of("docker exec --detach " + one_line(own_containers()) + R"sh( python3 -c 'import socket, time
held = socket.socket(socket.AF_UNIX); held.bind("\0held"); time.sleep(600)')sh");
        fixture.run_stdout(cleaned("until grep -q @held /proc/net/unix; do sleep .01; done"));
        fixture.settle();
        CHECK(fixture.run_stdout(cleaned("grep -c @held /proc/net/unix; :")) == (step == "none" ? "0\n" : "1\n"));
    }
}

TEST_CASE("a run that makes the kernel keep memory costs the container, but would not without that step") {
    for (const std::string step : {"none", "verify-kernel-memory"}) {
        const folder client_folder;
        rig fixture{without_step(client_folder, step)};
        const auto first =
            fixture.run_stdout(cleaned("hostname; seq -f /usr/%g 300000 | xargs ls 2>/dev/null; :").timeout(5min));
        fixture.settle();
        CHECK((fixture.run_stdout(cleaned("hostname")) == first) == (step != "none"));
    }
}

TEST_CASE("a platform that withholds what clean isolation needs gets a refusal with the reason") {
    for (const auto& [from, to, reason] :
         {std::tuple{"--cap-add=SETUID", "--quiet", "cannot change to the user"},
          {"--cap-add=KILL", "--quiet", "cannot kill a command"},
          {"--user=0:0", "--user=1000:1000", "not started as root"},
          {"--ipc=private", "--tmpfs=/dev/more:mode=1777", "could write to /dev/more"}}) {
        const folder client_folder;
        rig fixture{with_client_script(client_folder, std::string{R"(run) for argument; do shift
            [[ $argument == )"} + from + " ]] && argument=" +
                                                          to + R"(; set -- "$@" "$argument"; done ;;)")};
        const auto done = fixture.run(cleaned("echo ran"));
        CHECK(done->code == errc::start_failed);
        CHECK_HAS(done->error, reason);
    }
}
