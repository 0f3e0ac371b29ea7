#include "testing/shell.hpp"

#include <cofferdam/tokens.hpp>

using namespace cofferdam;
using namespace testing;
using namespace std::chrono_literals;

namespace {

token_claims claims_valid_for(std::chrono::seconds time) {
    token_claims claims;
    claims.tenant = "a \"é\"";
    claims.run = "run-1";
    claims.audience = "cofferdam";
    claims.scopes = {"read", "write"};
    claims.expires = std::chrono::system_clock::now() + time;
    return claims;
}

/// Evaluates an expression with PyJWT, which is installed with the MCP SDK.
std::string python_eval(const std::string& key, const std::string& expression) {
    return output_of("'" SOURCE_FOLDER "/build/python/bin/python' -c \"import jwt, time; key = '" + key +
                     "'; claims = dict(aud='cofferdam', exp=int(time.time()) + 60); print(" + expression +
                     ", end='')\"");
}

} // namespace

TEST_CASE("a token has its claims, and dies with its run") {
    const auto key = random_name(64);
    tokens issuer{key};
    const auto token = issuer.issue(claims_valid_for(60s));
    const auto claims = issuer.verify("Bearer " + token);
    CHECK(claims.tenant + claims.run + join(claims.scopes) == "a \"é\"run-1read, write");
    CHECK(python_eval(key, "jwt.decode('" + token + "', key, ['HS256'], audience='cofferdam')['scope']") ==
          "read write");
    CHECK_HAS(issuer.verify(token, "another").error, "another audience");
    issuer.revoke("run-1");
    CHECK_HAS(issuer.verify(token).error, "has ended");
    CHECK(tokens{key}.verify(token).error == "");
}

TEST_CASE("expired, foreign, altered and unsigned tokens are refused") {
    const auto key = random_name(64);
    tokens issuer{key};
    CHECK_HAS(issuer.verify(issuer.issue(claims_valid_for(-2s))).error, "expired");
    CHECK_FALSE(issuer.verify(tokens{}.issue(claims_valid_for(60s))));
    const auto token = issuer.issue(claims_valid_for(60s));
    for (std::size_t at = 0; at < token.size(); ++at) {
        auto altered = token;
        altered[at] = altered[at] == 'A' ? 'g' : 'A';
        REQUIRE_FALSE(issuer.verify(altered));
        REQUIRE_FALSE(issuer.verify(token.substr(0, at)));
    }
    CHECK(issuer.verify(python_eval(key, "jwt.encode(claims, key, 'HS256')")));
    for (const char* other :
         {"jwt.encode(claims, None, 'none')", "jwt.encode(claims, key, 'HS512')",
          "jwt.encode(claims, key, 'HS256') + '='", "jwt.encode(dict(aud='cofferdam'), key, 'HS256')"}) {
        CHECK_FALSE(issuer.verify(python_eval(key, other)));
    }
}

TEST_CASE("weak keys are refused") {
    for (const auto& key :
         {std::string{}, random_name(30), std::string(64, 'x'), std::string{"passwordpasswordpasswordpassword"}}) {
        CHECK_THROWS_AS(tokens{key}, std::invalid_argument);
    }
}
