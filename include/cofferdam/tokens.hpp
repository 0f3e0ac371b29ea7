#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// Holds the claims of an API token, or the reason why the token is not valid.
struct token_claims {
    /// Why the token is not valid. If this is set, the other members are empty.
    std::string error;

    /// The request's tenant, from the JWT claim `tenant`. The claim `sub` has the same value.
    std::string tenant;

    /// The run as the audit log names it, from the JWT claim `jti`.
    std::string run;

    /// The service that the token is meant for, from the JWT claim `aud`.
    std::string audience;

    /// The scopes that `request::token_scope` added, from the JWT claim `scope`.
    std::vector<std::string> scopes;

    /// The time when the token expires, from the JWT claim `exp`.
    std::chrono::system_clock::time_point expires;

    /// Returns whether the token is valid.
    explicit operator bool() const noexcept { return error.empty(); }
};

/// Issues and verifies the tokens that commands receive in `COFFERDAM_API_TOKEN`, which are JWTs signed with HS256.
///
/// Give this object to the runner in `network_options::tokens`, and call `verify` in your application's API.
///
/// Thread safety: any member function may be called from any thread.
class tokens {
public:
    /// Generates a random signing key, which lasts as long as this object.
    tokens();

    /// Uses `key` as the signing key, so that other processes with the same key can verify the tokens.
    ///
    /// Throws `std::invalid_argument` if the key is not 32 to 4,096 bytes long, or is too repetitive to be random.
    explicit tokens(std::string key);

    /// The object is neither copyable nor movable. Share it through a `std::shared_ptr`.
    tokens(const tokens&) = delete;
    tokens& operator=(const tokens&) = delete;

    /// Destroys the object. Other objects with the same key still accept its tokens until they expire.
    ~tokens();

    /// Checks a token's signature, expiry and audience, and returns its claims or the reason for rejecting it.
    ///
    /// `token` may begin with "Bearer ". A token that this object issued is valid only until its run ends. A token from
    /// another object with the same key is valid until it expires.
    [[nodiscard]] token_claims verify(std::string_view token, std::string_view audience = "cofferdam") const;

    /// Returns a signed token with these claims. The expiry is rounded up to a whole second.
    ///
    /// The runner calls `issue` and `revoke` for each run that gets a token. A test of your API can call them too.
    [[nodiscard]] std::string issue(const token_claims& claims);

    /// Makes this object's `verify` reject the tokens that it issued for `run`.
    void revoke(const std::string& run) noexcept;

private:
    struct state;
    std::unique_ptr<state> state_;
};

} // namespace cofferdam
