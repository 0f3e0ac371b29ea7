#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace cofferdam::guest {

/// ChaCha20 (RFC 8439) with a nonce of zero, for a key that is used only once. It is implemented here because the guest
/// links no library. The host decrypts with OpenSSL.
class stream_cipher {
public:
    /// `key` must have 32 bytes.
    explicit stream_cipher(std::string_view key);

    /// Encrypts the next bytes of the stream in place.
    void apply(std::span<char> bytes);

private:
    void next_block();

    std::array<std::uint32_t, 16> state_{0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    std::array<char, 64> block_{};
    std::size_t used_ = block_.size();
};

} // namespace cofferdam::guest
