#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;
struct evp_md_ctx_st;

namespace cofferdam {

/// Computes a SHA-256 digest, as 32 raw bytes.
class sha256 {
public:
    sha256();

    void add(std::string_view bytes);
    /// Adds the length and then the bytes, so that no two lists of fields give the same bytes.
    void add_field(std::string_view bytes);
    std::string finish();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// Adds a value as fields. Approval tokens depend on this encoding, and so on the values of enumerators.
template <class Value>
void hash_value(sha256& digest, const Value& value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>) {
        digest.add_field(value);
    } else if constexpr (std::is_same_v<Value, std::filesystem::path>) {
        digest.add_field(value.native());
    } else if constexpr (requires { value.has_value(); }) {
        hash_value(digest, value.has_value());
        if (value) {
            hash_value(digest, *value);
        }
    } else if constexpr (std::ranges::range<Value>) {
        hash_value(digest, value.size());
        for (const auto& item : value) {
            hash_value(digest, item);
        }
    } else if constexpr (requires { value.second; }) {
        hash_value(digest, value.first);
        hash_value(digest, value.second);
    } else {
        static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= 8);
        digest.add_field({reinterpret_cast<const char*>(&value), sizeof value});
    }
}

/// The host's side of guest/stream_cipher.hpp.
class chacha20 {
public:
    explicit chacha20(std::string_view key);
    void apply(std::span<char> bytes);

private:
    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

std::string hmac_sha256(std::string_view key, std::string_view message);

/// Compares two secrets in a time that does not depend on where they differ.
bool same_secret(std::string_view first, std::string_view second);

} // namespace cofferdam
