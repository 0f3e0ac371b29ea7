#include "testing/sandbox_rig.hpp"
#include "testing/server.hpp"

using namespace testing;

TEST_CASE_FIXTURE(rig, "git clone, an HTTPS download and Python work through the allow-list") {
    const server plain;
    const server secure{true};
    output_of("cd " + plain.files.path() + R"(; git init -q r; cd r; echo cloned >f; git add f
        git -c user.name=a -c user.email=a commit -qm a; git update-server-info)");
    const auto sum = output_of("head -c 20M /dev/urandom | tee " + secure.files / "big | md5sum");
    const auto done = run(fresh(R"sh(set -e; git clone -q $PLAIN/files/r/.git r; cat r/f
        curl -s --cacert ca $SECURE/files/big | md5sum
        SSL_CERT_FILE=ca python3 -c "import urllib.request as u; print(u.urlopen('$SECURE/py').read())")sh")
                              .env("PLAIN", plain.url)
                              .env("SECURE", secure.url)
                              .file("ca", secure.files.read("certificate"))
                              .allow_host(plain.address)
                              .allow_host(secure.address));
    CHECK(stdout_of(done) == "cloned\n" + sum + "b'GET /py\\n'\n");
    CHECK(done->network_refusals.empty());
}

TEST_CASE("an unlisted server sees no connection, and the command, the result and the audit log are told why") {
    const server listed;
    const server unlisted;
    const folder logs;
    auto settings = test_options();
    settings.policy.audit_log = logs / "audit";
    rig env{settings};
    const auto done =
        env.run(fresh(R"(curl -s $LISTED -H "Host: 127.0.0.1:$PORT"; curl -s 127.0.0.1:$PORT; curl -s localhost:$PORT
        curl -spv 127.0.0.1:$PORT 2>&1 | grep -c 'HTTP/1.1 403 .*allow-list'; curl -s --noproxy '*' $LISTED || echo no other way)")
                    .env("LISTED", listed.url)
                    .env("PORT", unlisted.port)
                    .allow_host(listed.address)
                    .allow_host("localhost:" + unlisted.port));
    const auto& refusals = done->network_refusals;
    REQUIRE(refusals.size() == 2);
    CHECK(refusals[0] == unlisted.address + " is not on the allow-list with that port");
    CHECK_HAS(refusals[1], "has only loopback, private or link-local addresses");
    CHECK(done->out.data == "GET /\ncofferdam: " + refusals[0] + "\ncofferdam: " + refusals[1] + "\n1\nno other way\n");
    CHECK(unlisted.count("opened") == 0);
    CHECK(output_of("jq -r '.allowed_hosts[0] // .reason // empty' " + logs / "audit") ==
          listed.address + '\n' + refusals[0] + '\n' + refusals[1] + '\n');
}

TEST_CASE_FIXTURE(rig, "a name is followed to an address that is listed, and refusals are bounded") {
    const server listed;
    const auto done = run(fresh("curl -s localhost:$PORT; curl -s 'localhost:[1-200]' >/dev/null")
                              .env("PORT", listed.port)
                              .allow_host("localhost:" + listed.port)
                              .allow_host(listed.address));
    CHECK(done->out.data == "GET /\n");
    CHECK(done->network_refusals.size() == 65);
}

TEST_CASE("a sandbox's background process has the proxy between commands, and its own servers too") {
    const server listed;
    sandbox_rig sandboxed{fresh("").allow_host(listed.address).env("URL", listed.url)};
    sandboxed.sandbox_stdout(
        "(sleep .5; curl -s $URL/hang) >/dev/null & python3 -m http.server 8000 >/dev/null 2>&1 &");
    sandboxed.until([&] { return listed.count("GET /hang") == 1; });
    sandboxed.until_true("curl -sf localhost:8000");
    sandboxed.get<sync_report>(sandboxed.test_sandbox.async_close());
    sandboxed.until([&] { return listed.count("closed") == 1; });
}

TEST_CASE("the host does not stand in for a run with a network") {
    auto settings = test_options();
    settings.engine = engine_kind::host;
    settings.allow_unsandboxed = true;
    CHECK(rig{settings}.run(fresh("true").allow_host("a.invalid"))->code == errc::limit_unenforceable);
}
