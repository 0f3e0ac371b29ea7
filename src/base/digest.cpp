#include "base/digest.hpp"

#include <array>
#include <stdexcept>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

namespace cofferdam {
namespace {

constexpr std::size_t digest_size = 32;

void require_openssl(bool succeeded) {
    if (!succeeded) {
        throw std::runtime_error{"OpenSSL cannot compute SHA-256"};
    }
}

} // namespace

sha256::sha256() : context_(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free) {
    require_openssl(context_ && ::EVP_DigestInit_ex(context_.get(), ::EVP_sha256(), nullptr) == 1);
}

void sha256::add(std::string_view bytes) {
    require_openssl(::EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

void sha256::add_field(std::string_view bytes) {
    add(std::to_string(bytes.size()) + ':');
    add(bytes);
}

std::string sha256::finish() {
    std::string digest(digest_size, '\0');
    require_openssl(::EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) ==
                    1);
    return digest;
}

chacha20::chacha20(std::string_view key) : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
    constexpr std::array<unsigned char, 16> start{};
    if (!context_ || key.size() != 32 ||
        EVP_EncryptInit_ex(context_.get(), EVP_chacha20(), nullptr, reinterpret_cast<const unsigned char*>(key.data()),
                           start.data()) != 1) {
        throw std::runtime_error{"OpenSSL has no ChaCha20"};
    }
}

void chacha20::apply(std::span<char> bytes) {
    auto* data = reinterpret_cast<unsigned char*>(bytes.data());
    int size = 0;
    EVP_EncryptUpdate(context_.get(), data, &size, data, static_cast<int>(bytes.size()));
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
    std::string digest(digest_size, '\0');
    require_openssl(::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()),
                           reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                           reinterpret_cast<unsigned char*>(digest.data()), nullptr) != nullptr);
    return digest;
}

bool same_secret(std::string_view first, std::string_view second) {
    return first.size() == second.size() && ::CRYPTO_memcmp(first.data(), second.data(), first.size()) == 0;
}

} // namespace cofferdam
