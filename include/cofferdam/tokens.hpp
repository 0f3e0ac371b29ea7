#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace cofferdam {

/// What a token says. In the JWT these are `tenant` (and `sub`), `jti`, `aud`, `scope` and `exp`.
struct token_claims {
    std::string error; ///< Why the token is not good. If set, the rest is empty.
    std::string tenant;
    std::string run; ///< As in the audit log.
    std::string audience;
    std::vector<std::string> scopes;
    std::chrono::system_clock::time_point expires;

    explicit operator bool() const noexcept { return error.empty(); }
};

/// Makes and checks the tokens that commands get in `COFFERDAM_API_TOKEN`: JWTs signed with HS256.
///
/// Threads: any member function may be called from any thread.
class tokens {
public:
    /// With a random key, which lasts as long as this object.
    tokens();
    /// Throws `std::invalid_argument` for a weak key: under 32 bytes, or with too little variety to be random.
    explicit tokens(std::string key);
    tokens(const tokens&) = delete;
    tokens& operator=(const tokens&) = delete;
    ~tokens();

    /// For the application's API. `token` may begin with "Bearer ". A token that this object has made is good only
    /// until its run ends; one from another object with the same key, until it expires.
    [[nodiscard]] token_claims verify(std::string_view token, std::string_view audience = "cofferdam") const;

    /// A runner calls these two for each run; a test of the application's API can too. The expiry is rounded up to a
    /// second.
    [[nodiscard]] std::string issue(const token_claims& claims);
    void revoke(const std::string& run) noexcept;

private:
    struct state;
    std::unique_ptr<state> state_;
};

} // namespace cofferdam
