#include "testing/server.hpp"

using namespace testing;

TEST_CASE("the options reach the bridge, and secrets stay out of the audit log") {
    const server api;
    CHECK(output_of("set -e; url=" + api.url + R"sh(
        printf '\xef\xbb\xbfX-Key:  upstream-secret\r\n\r\n' >headers; openssl rand -hex 32 >key
        cofferdam run --api-bridge $url --api-method GET --api-path /v1 --api-headers headers --token-key key --audit-log audit --json \
            -c 'for path in v1 v2; do curl -sf -H "Authorization: Bearer $COFFERDAM_API_TOKEN" $COFFERDAM_API_URL/$path; done' |
            jq -c '[.stdout, .network_refusals]'
        ! grep -E 'secret|eyJ' audit)sh") == "[\"GET /v1\\n\",[\"the path '/v2' is not below one of /v1\"]]\n");
    CHECK_HAS(api.files.read("headers"), "X-Key: upstream-secret\n");
}

TEST_CASE("mistakes are named") {
    for (const auto& [options, cause] : {std::pair{"--token-key <(echo short)", "32 to 4096 random bytes"},
                                         {"--api-bridge ''", "URL must be"},
                                         {"--api-headers <(echo word)", "line 1 of"},
                                         {"--allow-host 'a b'", "'a b' must be HOST"},
                                         {"--network host", "never joined"}}) {
        const auto done = shell(std::string{"cofferdam run -c true "} + options);
        CHECK(done.code == 125);
        CHECK_HAS(done.err, cause);
    }
}
