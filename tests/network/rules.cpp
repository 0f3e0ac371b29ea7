// Nothing here resolves a name or opens a socket.

#include "network/routes.hpp"
#include "testing/shell.hpp"

using namespace cofferdam;
using namespace cofferdam::network;
using boost::asio::ip::make_address;

namespace {

/// Returns the server and the target that `route` yields, or the status of its refusal.
template <class Route>
std::string outcome_of(Route route) {
    try {
        const auto routed = route();
        return routed.server.text() + routed.target;
    } catch (const refusal& refused) {
        return std::to_string(refused.status);
    }
}

std::string to_api(const request& req, std::string_view method, std::string_view target,
                   std::string_view authorization = "Bearer good") {
    return outcome_of([&] {
        return routes{req.values().network}.to_api(method, target, authorization,
                                                   [](auto token) { return token == "good"; });
    });
}

request api(std::string url = "http://api") {
    return request::script({}).api_bridge(std::move(url));
}

} // namespace

TEST_CASE("loopback, private and link-local addresses are not public, in any form") {
    for (const std::string text : {"0.0.0.0",          "10.0.0.1",        "100.64.0.1",  "100.127.255.255",
                                   "127.0.0.1",        "127.255.0.1",     "169.254.1.1", "172.16.0.1",
                                   "172.31.255.255",   "192.0.0.8",       "192.168.1.1", "198.19.0.1",
                                   "224.0.0.1",        "255.255.255.255", "::",          "::1",
                                   "::ffff:127.0.0.1", "::ffff:10.0.0.1", "::10.0.0.1",  "64:ff9b::169.254.1.1",
                                   "64:ff9b:1::1",     "2002:7f00:1::",   "2001::1",     "fc00::1",
                                   "fd12::1",          "fe80::1",         "fec0::1",     "ff02::1"}) {
        CHECK_MESSAGE(!is_public(make_address(text)), text);
    }
    for (const std::string text : {"9.255.255.255", "11.0.0.0", "100.128.0.0", "172.15.255.255", "172.32.0.0",
                                   "203.0.113.5", "2001:db8::1", "::ffff:203.0.113.5", "64:ff9b::203.0.113.5"}) {
        CHECK_MESSAGE(is_public(make_address(text)), text);
    }
}

TEST_CASE("such an address is reached only if it is listed itself, with that port") {
    const allow_list list{{"name.example:8080", "10.1.2.3:8080", "[0::1]"}};
    CHECK(list.may_connect(make_address("203.0.113.5"), 8080));
    CHECK(list.may_connect(make_address("10.1.2.3"), 8080));
    CHECK(list.may_connect(make_address("::1"), 443));
    CHECK_FALSE(list.may_connect(make_address("10.1.2.3"), 22));
    CHECK_FALSE(list.may_connect(make_address("10.1.2.4"), 8080));
    CHECK_FALSE(list.may_connect(make_address("127.0.0.1"), 8080));
}

TEST_CASE("names and patterns match whole labels, and the ports that are given") {
    const routes router{
        request::script({}).allow_host("One.example").allow_host("*.many.example:8443").values().network};
    const auto via_proxy = [&](const char* method, const std::string& target) {
        return outcome_of([&] { return router.by_proxy(method, target); });
    };
    CHECK(via_proxy("CONNECT", "ONE.example.:443") == "one.example:443");
    CHECK(via_proxy("CONNECT", "a.b.many.example:8443") == "a.b.many.example:8443");
    CHECK(via_proxy("GET", "HTTP://one.example?q=[1]") == "one.example:80/?q=[1]");
    for (const char* target : {"one.example:22", "xone.example:443", "one.example.x:443", "a.one.example:443",
                               "many.example:8443", "amany.example:8443", "a.many.example:443"}) {
        CHECK_MESSAGE(via_proxy("CONNECT", target) == "403", target);
    }
    for (const char* target : {"one.example", "one.example:0", "one.example:65979", "2130706433:80", "0x7f.1:80",
                               "127.1:80", "::1:80", ".many.example:8443", "x/.many.example:8443"}) {
        CHECK_MESSAGE(via_proxy("CONNECT", target) == "400", target);
    }
    for (const char* target : {"/", "http", "ftp://one.example/", "http://one.example@x/", "http://x#@one.example/",
                               "http://x\\.many.example:8443/"}) {
        CHECK_MESSAGE(via_proxy("GET", target) == "400", target);
    }
}

TEST_CASE("dot segments and encoded paths do not pass a prefix") {
    const auto limited = api().api_path("/v1/open/");
    for (const char* target : {"/v1/open", "/v1/open/", "/v1/open/a%20b.txt?x=../..", "/v1/open/.hidden/a..b"}) {
        CHECK(to_api(limited, "GET", target) == std::string{"api:80"} + target);
    }
    for (const char* target : {"/",
                               "/v1/opens",
                               "/V1/open",
                               "//v1/open",
                               "/v1/%6fpen",
                               "/v1/open/..",
                               "/v1/open/../x",
                               "/v1/open/./x",
                               "/v1/open/%2e%2E/x",
                               "/v1/open/.%2e/x",
                               "/v1/open/..%2fx",
                               "/v1/open/%252e%252e/x",
                               "/v1/open/..;a/x",
                               "/v1/open/..\\x",
                               "/v1/open/%5c..",
                               "/v1/open/%c0%ae%c0%ae/x",
                               "/v1/open/..%00/x",
                               "/v1/open/..%20/x",
                               "/v1/open/..#",
                               "/v1/open/%u002e",
                               "/v1/open/%2",
                               "/x?/v1/open"}) {
        CHECK_MESSAGE(to_api(limited, "GET", target) == "403", target);
    }
    CHECK(to_api(api("https://api:1/base/"), "GET", "/x") == "api:1/base/x");
    CHECK(to_api(api("https://api:1/base/"), "GET", "/../x") == "403");
}

TEST_CASE("the bridge wants a bearer token and a listed method, and is no proxy") {
    CHECK(to_api(api(), "PATCH", "/", "bearer  good") == "api:80/");
    for (const char* authorization : {"", "good", "Basic good", "Bearer bad", "Bearer "}) {
        CHECK(to_api(api(), "GET", "/", authorization) == "401");
    }
    CHECK(to_api(api().api_method("get"), "GET", "/") == "api:80/");
    CHECK(to_api(api().api_method("GET"), "POST", "/") == "403");
    CHECK(to_api(api(), "TRACE", "/") == "403");
    CHECK(to_api(api(), "CONNECT", "other:80") == "403");
    CHECK(to_api(api(), "GET", "http://other/") == "400");
}

TEST_CASE("only the API's redirects to itself are changed") {
    const routes router{api("http://api:1/v1").values().network};
    CHECK(router.rewrite_location("http://API:1/v1/a?b#c") == router.variables().at("COFFERDAM_API_URL") + "/a?b#c");
    for (const char* other : {"http://api:2/v1/a", "https://api:1/v1/a", "//other/v1", "/v10", "relative"}) {
        CHECK(router.rewrite_location(other) == other);
    }
}

TEST_CASE("bad settings are named, and a secret in them is not shown") {
    const auto plain = request::script({});
    for (const auto& [req, cause] : {std::pair{api(""), "URL must be"},
                                     {api("http://me:secret@api"), "URL must be"},
                                     {api().api_path("v1"), "'v1' must be a plain prefix"},
                                     {api().api_method("GET,POST"), "not one word"},
                                     {api().api_header("Key", "secret\r\nX: 1"), "'Key' has a control"},
                                     {api().token_scope("a b"), "scope 'a b'"},
                                     {request{plain}.api_path("/"), "need an API bridge"},
                                     {request{plain}.allow_host("*"), "'*' must be HOST"},
                                     {request{plain}.allow_host("*.0.0.1"), "must be HOST"},
                                     {request{plain}.allow_host("https://a.example"), "must be HOST"}}) {
        std::string fault;
        try {
            const routes unused{req.values().network};
        } catch (const std::invalid_argument& thrown) {
            fault = thrown.what();
        }
        CHECK_HAS(fault, cause);
        CHECK_FALSE(contains(fault, "secret"));
    }
}
