#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "network/jwt.hpp"

#include <cofferdam/tokens.hpp>

#include <boost/algorithm/string/predicate.hpp>

#include <iterator>
#include <mutex>
#include <set>
#include <sstream>

namespace cofferdam {
namespace {

using std::chrono::seconds;
using std::chrono::system_clock;

/// Rejects a key such as a repeated word, which has few distinct pairs of bytes.
bool looks_random(std::string_view key) {
    std::set<std::string_view> pairs;
    for (std::size_t i = 0; i + 1 < key.size(); ++i) {
        pairs.insert(key.substr(i, 2));
    }
    return pairs.size() >= 20;
}

token_claims invalid_claims(std::string reason) {
    token_claims claims;
    claims.error = std::move(reason);
    return claims;
}

} // namespace

/// The signing key, and the runs whose tokens are valid.
struct tokens::state {
    std::string key;
    std::string issuer = "cofferdam-" + random_name();
    std::mutex mutex;
    std::set<std::string> active_runs; ///< The runs whose tokens have been issued and not revoked.
};

tokens::tokens() : tokens(random_name(64)) {}

tokens::tokens(std::string key) : state_(std::make_unique<state>()) {
    if (key.size() < 32 || key.size() > 4096 || !looks_random(key)) {
        throw std::invalid_argument{
            "the key for tokens must be 32 to 4096 random bytes, as from 'openssl rand -hex 32'"};
    }
    state_->key = std::move(key);
}

tokens::~tokens() = default;

std::string tokens::issue(const token_claims& claims) {
    std::string scope;
    for (const auto& name : claims.scopes) {
        scope += (scope.empty() ? "" : " ") + name;
    }
    json_object fields;
    fields.text("iss", state_->issuer);
    fields.text("sub", claims.tenant);
    fields.text("tenant", claims.tenant);
    fields.text("jti", claims.run);
    fields.text("aud", claims.audience);
    fields.text("scope", scope);
    fields.number("exp", std::chrono::ceil<seconds>(claims.expires.time_since_epoch()).count());

    auto token = network::sign_jwt(fields.finish(), state_->key);
    const std::lock_guard lock{state_->mutex};
    state_->active_runs.insert(claims.run);
    return token;
}

void tokens::revoke(const std::string& run) noexcept {
    const std::lock_guard lock{state_->mutex};
    state_->active_runs.erase(run);
}

token_claims tokens::verify(std::string_view token, std::string_view audience) const {
    if (boost::algorithm::istarts_with(token, "Bearer ", std::locale::classic())) {
        token.remove_prefix(std::min(token.find_first_not_of(' ', 6), token.size()));
    }
    const auto payload = network::verified_claims(token, state_->key);
    const auto& expiry = member(payload, "exp");
    if (!expiry.is_int64()) {
        return invalid_claims("the token is malformed, or not signed with this key");
    }
    token_claims claims;
    claims.tenant = text_of(member(payload, "tenant"));
    claims.run = text_of(member(payload, "jti"));
    claims.audience = text_of(member(payload, "aud"));
    claims.expires = system_clock::time_point{seconds{std::clamp<std::int64_t>(expiry.get_int64(), 0, 1LL << 33U)}};
    std::istringstream scopes{text_of(member(payload, "scope"))};
    claims.scopes.assign(std::istream_iterator<std::string>{scopes}, {});
    if (claims.expires <= system_clock::now()) {
        return invalid_claims("the token has expired");
    }
    if (claims.audience != audience) {
        return invalid_claims("the token is for another audience");
    }
    const std::lock_guard lock{state_->mutex};
    if (text_of(member(payload, "iss")) == state_->issuer && !state_->active_runs.contains(claims.run)) {
        return invalid_claims("the token's run has ended");
    }
    return claims;
}

} // namespace cofferdam
