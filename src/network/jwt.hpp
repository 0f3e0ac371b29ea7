#pragma once

// JSON Web Tokens with HS256, the one algorithm that Cofferdam uses. OpenSSL computes the signature. No JWT library is
// used, because those that distributions package cannot be linked into the static program of the Python package.

#include <boost/json/value.hpp>

#include <string>
#include <string_view>

namespace cofferdam::network {

/// Returns a token for `claims`, which is a JSON object.
std::string sign_jwt(std::string_view claims, std::string_view key);

/// Returns the claims, or null unless the token is signed with `key` and with HS256.
boost::json::value verified_claims(std::string_view token, std::string_view key);

} // namespace cofferdam::network
