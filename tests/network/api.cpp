#include "testing/sandbox_rig.hpp"
#include "testing/server.hpp"

#include <cofferdam/tokens.hpp>

#include <thread>

using namespace testing;

namespace {

/// `call PATH [OPTION...]` calls the API with `$T`, or else with the command's own token. `code` prints the status.
const std::string prelude = R"sh(
    call() { curl -s --path-as-is -H "Authorization: Bearer ${T-$COFFERDAM_API_TOKEN}" "$COFFERDAM_API_URL$1" "${@:2}"; }
    code() { call "$@" -o /dev/null -w '%{http_code} '; }
)sh";

struct fixture {
    explicit fixture(options settings = test_options()) : env(with_tokens(std::move(settings))) {}

    [[nodiscard]] options with_tokens(options settings) const {
        settings.network.tokens = issuer;
        return settings;
    }
    [[nodiscard]] request bridged(const std::string& script) const {
        return reused(prelude + script).api_bridge(api.url);
    }

    server api;
    folder work;
    std::shared_ptr<tokens> issuer = std::make_shared<tokens>();
    rig env;
};

} // namespace

TEST_CASE_FIXTURE(fixture, "the bridge reaches its one server, and not a second") {
    const server second;
    CHECK(env.run_stdout(bridged(R"(call '/a?b'; call /c -H "Host: $OTHER"; code / --request-target http://$OTHER/
                             code / -X CONNECT --request-target $OTHER; curl -s $OTHER || ls /sys/class/net)")
                             .env("OTHER", second.address)) == "GET /a?b\nGET /c\n400 403 lo\n");
    CHECK_HAS(api.files.read("headers"), "Host: " + api.address);
    CHECK(second.count("opened") == 0);
}

TEST_CASE_FIXTURE(fixture, "missing, altered, foreign, dead and expired tokens get 401") {
    const auto other = env.begin(bridged("echo $COFFERDAM_API_TOKEN >t; mv t token; sleep 60").workspace(work.path()));
    env.until_exists(work / "token");
    const auto dead = env.run_stdout(bridged("echo -n $COFFERDAM_API_TOKEN"));
    const auto done = env.run(
        bridged(R"(for T in '' ${COFFERDAM_API_TOKEN}x ${COFFERDAM_API_TOKEN%.*}. $FOREIGN $DEAD; do code /; done
                                         curl -si $COFFERDAM_API_URL | grep -i www-)")
            .env("FOREIGN", work.read("token"))
            .env("DEAD", dead));
    CHECK(done->out.data == "401 401 401 401 401 WWW-Authenticate: Bearer\r\n");
    CHECK(done->network_refusals.size() == 1);
    CHECK(api.count("opened") == 0);
    other->cancel();

    // A stalled host cannot stop the command at its deadline.
    with_enough_time(800ms, [&](auto limit) {
        const folder own;
        const auto late = env.begin(bridged(R"(touch up; until [ -e go ]; do sleep .01; done
            exec 3<>/dev/tcp/$(tr : / <<<${COFFERDAM_API_URL#*//})
            printf 'GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer %s\r\n\r\n' $COFFERDAM_API_TOKEN >&3
            until grep -q ' 01 00000000:00000000' /proc/net/tcp && ! grep ' 01 ' /proc/net/tcp | grep -qv 00000000:00000000; do :; done
            touch sent; sleep 600)")
                                        .workspace(own.path())
                                        .timeout(limit)
                                        .termination_grace(1ms));
        env.until([&] { return late->completions > 0 || std::filesystem::exists(own / "up"); });
        std::this_thread::sleep_for(limit + 100ms);
        const bool sent =
            late->completions == 0 && shell("cd " + own.path() + "; touch go; eventually test -e sent").code == 0;
        CHECK(env.finish(late)->network_refusals.size() == (sent ? 1 : 0));
        return sent;
    });
    CHECK(api.count("opened") == 0);
}

TEST_CASE_FIXTURE(fixture, "the application sees the tenant and the credential, and the command never sees that") {
    const auto running = env.begin(
        bridged(
            R"(call / -H 'Cofferdam-Token: forged' -H 'Cofferdam_Token: forged' -H 'X_Forwarded_User: forged' -H 'X-Original-URL: /x' -H 'Connection: Authorization'
                                              env; cat /proc/*/environ /proc/*/cmdline; touch up; until [ -e go ]; do sleep .01; done)")
            .workspace(work.path())
            .tenant("acme")
            .token_audience("shop")
            .token_scope("orders")
            .api_header("Authorization", "Basic upstream-secret"));
    env.until_exists(work / "up");
    const auto headers = api.files.read("headers");
    CHECK_HAS(headers, "Authorization: Basic upstream-secret");
    CHECK_FALSE((contains(headers, "forged") || contains(headers, "X-Original")));
    const auto token = output_of("awk '/^Cofferdam-Token/ { printf $2 }' " + api.files / "headers");
    const auto claims = issuer->verify(token, "shop");
    CHECK(claims.tenant + ' ' + join(claims.scopes) == "acme orders");
    CHECK(claims.expires <= std::chrono::system_clock::now() + 31s);
    work.write("go", "");
    CHECK_FALSE(contains(stdout_of(env.finish(running)), "upstream-secret"));
    CHECK_HAS(issuer->verify(token, "shop").error, "has ended");
}

TEST_CASE_FIXTURE(fixture, "methods and prefixes hold, also against a second request in the first") {
    CHECK(
        env.run_stdout(
            bridged(
                R"sh(code /open/a; code /open/a -X DELETE; code /open/../secret; code /open/%2e%2e/secret; code /secret
        send() { exec 3<>/dev/tcp/$(tr : / <<<${COFFERDAM_API_URL#*//}); printf "$@" >&3; head -c 13 <&3 | cut -c 10-; cat <&3 >/dev/null; }
        head="GET /open/b HTTP/1.1\r\nAuthorization: Bearer $COFFERDAM_API_TOKEN\r\n"
        hidden='GET /secret HTTP/1.1\r\n\r\n'
        send "$head\r\n$hidden"
        send "${head}Connection: Content-Length\r\nContent-Length: 24\r\n\r\n$hidden"
        send "${head}Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n$hidden"
        send "${head}X: %40000s\r\n\r\n" x)sh")
                .api_method("GET")
                .api_path("/open")) == "200 403 403 403 403 200 \n200 \n400 \n431 \n");
    CHECK_FALSE(contains(api.files.read("log"), "secret"));
}

TEST_CASE_FIXTURE(fixture, "large bodies go through whole, in both framings") {
    api.files.write("small", "abc");
    CHECK(env.run_stdout(bridged(R"(head -c 20M /dev/urandom >f
        call / --data-binary @f | cmp - f && call / -X POST -T - <f | cmp - f && call /files/small -I | grep -i length)")) ==
          "Content-Length: 3\r\n");
}

TEST_CASE("connections and buffers are bounded, and all close when the run ends") {
    auto settings = test_options();
    settings.network.max_connections = 4;
    fixture local{settings};
    const auto& api = local.api;
    // The first process has much memory to free, so it dies last. The clients' deaths make room before the run ends.
    const auto running = local.env.begin(local.bridged(R"(call /flood | { head -c 1 >/tmp/began; sleep 60; } &
        { until test -s /tmp/began -a -e /tmp/full; do sleep .01; done; for _ in {1..8}; do call /hang & done; } &
        exec python3 -c 'import time; held = b"x" * (300 << 20); open("/tmp/full", "w"); time.sleep(60)')"));
    local.env.until([&] { return api.count("GET /hang") == 3; });
    local.env.run_for(700ms);
    CHECK(api.count("opened") == 4);
    CHECK(api.count("MiB") < 32); // Nearly all of that is in the kernel's buffers.
    running->cancel();
    local.env.until([&] { return api.count("closed") == 4; });

    // The next run has the same container. Those that waited reach the API neither during the stop nor afterwards.
    CHECK(local.env.run_stdout(local.bridged("for _ in {1..12}; do code / & done; wait")).size() == 48);
    CHECK(local.env.run(local.bridged("true"))->network_refusals.empty());
    CHECK(api.count("GET /hang") == 3);
    CHECK(local.env.runner.stats().containers_started == 1);
}

TEST_CASE("clients that have given up, or that keep a finished connection, hold no other up") {
    auto settings = test_options();
    settings.network.max_connections = 2;
    fixture local{settings};
    CHECK(local.env.run_stdout(local.bridged(R"sh(for _ in 1 2 3; do call /hang -m .1; done
        for _ in {1..9}; do exec {fd}<>/dev/tcp/$(tr : / <<<${COFFERDAM_API_URL#*//}); printf 'GET / HTTP/1.1\r\n\r\n' >&$fd; cat <&$fd >/dev/null; done
        code /)sh")) == "200 ");
}

TEST_CASE_FIXTURE(fixture, "a redirect leads back through the bridge, and a server that is down is in the result") {
    output_of("mkdir " + api.files / "d; echo found >" + api.files / "d/index.html");
    CHECK(env.run_stdout(bridged("call /d -L").api_bridge(api.url + "/files")) == "found\n");
    const auto gone = server{}.url;
    output_of("is_down() { ! curl -s --noproxy '*' " + gone + "; }; eventually is_down");
    CHECK(join(env.run(bridged("call /").api_bridge(gone))->network_refusals) ==
          "cannot connect to the API: Connection refused");
}

TEST_CASE_FIXTURE(fixture, "network settings are part of the reuse key") {
    env.run_stdout(bridged("call /"));
    env.run_stdout(bridged("call /").api_method("GET"));
    CHECK(env.run_stdout(reused("env | grep -c COFFERDAM; grep -c : /proc/net/tcp; :")) == "0\n0\n");
    CHECK(env.runner.stats().containers_started == 3);
}

TEST_CASE_FIXTURE(fixture, "a command's closed connections prevent a container's reuse, but not the tunnel's") {
    env.run_stdout(bridged("call /; curl -s localhost:1; call /"));
    env.run_stdout(
        bridged("call /; python3 -m http.server 8000 & until curl -s localhost:8000; do sleep .05; done; kill $!"));
    CHECK(env.runner.stats().containers_started == 1);
    env.run_stdout(bridged("true"));
    CHECK(env.runner.stats().containers_started == 2);
}

TEST_CASE_FIXTURE(fixture, "in a sandbox each command has a token of its own") {
    auto test_sandbox = env.runner.make_sandbox(fresh("").api_bridge(api.url));
    const auto run_in_shell = [&](const std::string& script) {
        return env.get<result>(test_sandbox.async_run(fresh(script).shell("main")));
    };
    CHECK(run_in_shell(prelude + "code /; old=$COFFERDAM_API_TOKEN").out.data == "200 ");
    CHECK(run_in_shell("code /; T=$old code /").out.data == "200 401 ");
    CHECK_HAS(env.get<result>(test_sandbox.async_run(fresh("true").allow_host("a.example"))).error,
              "another allow_host");
}

TEST_CASE("an API over HTTPS must have a certificate that is trusted, and for its name") {
    const server secure{true};
    const auto output_with = [&](const std::string& trusted, const std::string& url) {
        return shell("SSL_CERT_FILE=" + trusted + " cofferdam run --api-bridge " + url + " -- bash", prelude + "call /")
            .out;
    };
    CHECK(output_with(secure.files / "certificate", secure.url) == "GET /\n");
    CHECK_HAS(output_with("/dev/null", secure.url), "certificate verify failed");
    CHECK_HAS(output_with(secure.files / "certificate", "https://localhost:" + secure.port),
              "certificate verify failed");
}
