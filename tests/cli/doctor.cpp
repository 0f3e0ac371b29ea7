// doctor, image, and the scripts without an engine.

#include "cli/container_probe.hpp"
#include "testing/shell.hpp"

using namespace testing;

TEST_CASE("doctor reports the engine, the limits and the image") {
    const auto report = output_of("cofferdam doctor");
    for (const char* line :
         {"ok    engine: ", "ok    memory limit: enforced", "ok    pids limit: enforced", "ok    swap limit: enforced",
          "ok    CPU limit: enforced", "ok    image: cofferdam-sandbox:latest", "ok    sandbox: "}) {
        CHECK_HAS(report, line);
    }
}

TEST_CASE("doctor fails a limit that the engine claims and the container lacks") {
    const auto done = shell(R"(cat >client <<'END'
#!/bin/sh
for word; do
    shift
    case $word in --pids-limit=*) ;; *) set -- "$@" "$word" ;; esac
done
exec docker "$@"
END
        chmod +x client; cofferdam doctor --docker ./client)");
    CHECK(done.code == 1);
    CHECK_HAS(done.out, "FAIL  pids limit: not enforced: the container has ");
    CHECK_HAS(done.out, "ok    memory limit: enforced");
}

TEST_CASE("doctor's script sees the limits with plain sh and no other program") {
    const auto done =
        shell("cofferdam run --pids 7 --memory 64m --cpus 0.5 -e PATH=/absent -e COFFERDAM_PROBE_UDP=1 -- /bin/sh",
              std::string{cofferdam::cli::probe_script});
    CHECK(done.code == 0);
    CHECK(done.err == "");
    const auto probe_output = cofferdam::cli::parse_probe_output(done.out);
    CHECK(probe_output.pids_limit.value() == 7);
    CHECK(probe_output.memory_limit.value() == 64UL << 20U);
    CHECK(probe_output.millicpu_limit.value() == 500);
    CHECK_FALSE(probe_output.udp_refused.has_value());
}

TEST_CASE("doctor gives remedies") {
    for (const auto& [command, remedy] :
         {std::pair{"cofferdam doctor --image cofferdam-test:absent", "docker pull cofferdam-test:absent"},
          {"DOCKER_HOST=unix://$PWD/no.sock cofferdam doctor", "systemctl start docker"},
          {R"(printf '#!/bin/sh\n[ $1 = info ] || exec docker "$@"\ndocker "$@" | sed s/CpuCfsQuota/Other/' >client
              chmod +x client; cofferdam doctor --docker ./client)",
           "Enable the kernel's cpu cgroup controller, or pass '--cpus none'."}}) {
        const auto done = shell(command);
        CHECK(done.code == 1);
        CHECK_HAS(done.out, remedy);
    }
}

TEST_CASE("image build gives the user id 1000 even where the base uses it, and checks the tools") {
    const auto done = shell(R"(
        base=cofferdam-test:base-$$ built=cofferdam-test:built-$$
        trap 'docker rmi $built $base >/dev/null' EXIT
        printf 'FROM cofferdam-sandbox\nUSER root\nRUN usermod -l node agent && groupmod -n node agent' |
            docker build --force-rm -q -t $base - >&2 &&
        cofferdam image build --base $base --image $built && cofferdam run --image $built -- id)");
    CHECK_MESSAGE(done.code == 0, done.err);
    for (const char* line :
         {"node: v", "python3: Python 3", "rg: ripgrep", "jq: jq-", "uid=1000(agent) gid=1000(agent)"}) {
        CHECK_HAS(done.out, line);
    }
}

TEST_CASE("the scripts say what they need root for before they ask for it") {
    const auto done = shell(R"sh(printf '#!/bin/sh\necho asked >&2' >sudo; chmod +x sudo; chmod a+rx .
        cp ')sh" SOURCE_FOLDER R"sh(/scripts/setup.sh' .
        ((EUID)) || as_user=(setpriv --reuid 1000 --regid 1000 --clear-groups)
        PATH=$PWD:$PATH "${as_user[@]}" bash -c 'source setup.sh; need_packages cofferdam-absent')sh");
    CHECK(done.err.starts_with("cofferdam: installing cofferdam-absent\ncofferdam: root is needed to refresh"));
    CHECK_HAS(done.err, "root is needed to install those packages, so this runs: sudo env ");
    CHECK(done.err.ends_with(" cofferdam-absent\nasked\n"));
}

TEST_CASE("with no engine the test script fails and says what to do") {
    const auto done = shell("DOCKER_HOST=unix://$PWD/no.sock '" SOURCE_FOLDER "/scripts/test' --show-only");
    CHECK(done.code != 0);
    CHECK_HAS(done.err, "systemctl start docker");
}
