#include "base/scope_exit.hpp"
#include "testing/rig.hpp"

#include <cofferdam/tokens.hpp>

using namespace testing;

TEST_CASE("commands on a network that the library has made reach each other only on request, have a token, and have no "
          "way out") {
    const auto name = "cofferdam-test-" + random_name();
    const scope_exit remove{[&] { shell("docker network rm " + name); }};
    auto config = test_options();
    const auto key = random_name(64);
    config.network.tokens = std::make_shared<tokens>(key);
    rig fixture{config};
    auto peers = network_peers::isolated;
    SUBCASE("isolated") {}
    SUBCASE("connected") {
        peers = network_peers::connected;
    }
    const auto created = fixture.get<network_report>(fixture.runner.async_create_network(name, peers));
    REQUIRE(created.error == "");
    const auto again = fixture.get<network_report>(fixture.runner.async_create_network(name));
    CHECK((peers == network_peers::isolated ? again.gateway == created.gateway : again.code.failed()));

    auto peer = fixture.runner.make_sandbox(fresh("").network(name));
    const auto address =
        fixture
            .get<result>(peer.async_run(fresh(R"(echo served >f; python3 -m http.server 8000 >/dev/null 2>&1 &
        until curl -so /dev/null localhost:8000; do sleep .05; done; hostname -i)")))
            .out.data;
    const auto joined = [&](std::string script) {
        return reused(std::move(script)).network(name).tenant("a").env("PEER", one_line(address));
    };
    const auto token = fixture.run_stdout(joined("echo -n $COFFERDAM_API_TOKEN"));
    CHECK(tokens{key}.verify(token).tenant == "a");
    CHECK(fixture.run_stdout(
              joined("awk '/host.docker.internal/ { print $1 }' /etc/hosts; grep CapEff /proc/self/status")) ==
          created.gateway + "\nCapEff:\t0000000000000000\n");
    CHECK(fixture.run_stdout(joined("curl -s --connect-timeout 3 $PEER:8000/f || echo unreachable")) ==
          (peers == network_peers::connected ? "served\n" : "unreachable\n"));
    CHECK(fixture.runner.stats().containers_started == 2);
    CHECK(output_of("docker network inspect --format '{{.Internal}}' " + name) == "true\n");
}

TEST_CASE_FIXTURE(rig, "host networking is refused, by any name") {
    const auto host_id = one_line(output_of("docker network inspect --format '{{.Id}}' host"));
    for (const auto& [name, cause] : {std::pair<std::string, const char*>{"host", "Docker's own"},
                                      {"bridge", "Docker's own"},
                                      {host_id, "not a bridge network of your own"},
                                      {"container:x", "must be of letters"},
                                      {"", "must be of letters"},
                                      {"cofferdam-test-absent", "there is no network"}}) {
        const auto done = run(fresh("true").network(name));
        CHECK(done->code == errc::invalid_request);
        CHECK_HAS(done->error, cause);
    }
    CHECK(runner.stats().containers_started == 0);
}

TEST_CASE_FIXTURE(rig,
                  "on an internal network, host.docker.internal is the gateway, or else is absent with a warning") {
    const auto name = "cofferdam-test-" + random_name();
    const scope_exit remove{[&] { shell("docker network rm " + name); }};
    // Before Docker 29, a network that was given only a subnet reports no gateway.
    const auto gateway = output_of(R"(for third in $(shuf -i 0-255 -n 20); do
            docker network create --internal --subnet 10.213.$third.0/24 )" +
                                   name + R"( >&2 && break
        done; docker network inspect --format '{{range .IPAM.Config}}{{.Gateway}}{{end}}' )" +
                                   name);
    const auto done = run(fresh("echo $(awk '/host.docker.internal/ { print $1 }' /etc/hosts)").network(name));
    CHECK(stdout_of(done) == gateway);
    const auto printed = shell("cofferdam network create --connect-peers --engine $ENGINE " + name);
    if (gateway == "\n") {
        CHECK(done->warnings.at(0).code == warning_code::no_host_address);
        CHECK(printed.code == 125);
        CHECK_HAS(printed.err, "--gateway");
    } else {
        CHECK(printed.out == gateway);
    }
}
