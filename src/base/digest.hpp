#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_cipher_ctx_st;
struct evp_md_ctx_st;

namespace cofferdam {

/// Digests are 32 raw bytes.
class sha256 {
public:
    sha256();

    void add(std::string_view bytes);
    /// With its length first, so that no two lists of fields give the same bytes.
    void add_field(std::string_view bytes);
    std::string finish();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// The host's side of guest/stream_cipher.hpp.
class chacha20 {
public:
    explicit chacha20(std::string_view key);
    void apply(std::span<char> bytes);

private:
    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

std::string hmac_sha256(std::string_view key, std::string_view message);

/// Takes the same time wherever the two differ.
bool same_secret(std::string_view one, std::string_view other);

} // namespace cofferdam
