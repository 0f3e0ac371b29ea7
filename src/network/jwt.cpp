#include "network/jwt.hpp"

#include "base/digest.hpp"
#include "base/encoding.hpp"
#include "base/json.hpp"

#include <algorithm>

namespace cofferdam::network {
namespace {

constexpr std::size_t max_token_bytes = 32UL << 10U;

std::string to_base64url(std::string_view bytes) {
    auto text = to_base64(bytes);
    std::ranges::replace(text, '+', '-');
    std::ranges::replace(text, '/', '_');
    std::erase(text, '=');
    return text;
}

boost::json::value decode_jwt_part(std::string_view part) {
    std::string text{part};
    std::ranges::replace(text, '-', '+');
    std::ranges::replace(text, '_', '/');
    return parse_json(from_base64(text).value_or(""));
}

std::string with_signature(std::string_view content, std::string_view key) {
    return std::string{content} + '.' + to_base64url(hmac_sha256(key, content));
}

} // namespace

std::string sign_jwt(std::string_view claims, std::string_view key) {
    return with_signature(to_base64url(R"({"alg":"HS256","typ":"JWT"})") + '.' + to_base64url(claims), key);
}

boost::json::value verified_claims(std::string_view token, std::string_view key) {
    const auto content = token.substr(0, token.rfind('.'));
    const auto dot = content.find('.');
    // Nothing of a token is parsed before its signature has been checked, so its header cannot choose the algorithm.
    if (token.size() > max_token_bytes || dot == std::string_view::npos ||
        !same_secret(token, with_signature(content, key)) ||
        member(decode_jwt_part(content.substr(0, dot)), "alg") != "HS256") {
        return nullptr;
    }
    return decode_jwt_part(content.substr(dot + 1));
}

} // namespace cofferdam::network
