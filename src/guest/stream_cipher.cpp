#include "guest/stream_cipher.hpp"

#include <bit>
#include <cstring>

namespace cofferdam::guest {

static_assert(std::endian::native == std::endian::little);

stream_cipher::stream_cipher(std::string_view key) {
    std::memcpy(&state_[4], key.data(), std::min<std::size_t>(key.size(), 32));
}

void stream_cipher::next_block() {
    auto words = state_;
    const auto mix = [&](std::size_t sum, std::size_t addend, std::size_t rotated, int bits) {
        words[sum] += words[addend];
        words[rotated] = std::rotl(words[rotated] ^ words[sum], bits);
    };
    const auto quarter_round = [&](std::size_t a, std::size_t b, std::size_t c, std::size_t d) {
        mix(a, b, d, 16);
        mix(c, d, b, 12);
        mix(a, b, d, 8);
        mix(c, d, b, 7);
    };
    for (std::size_t round = 0; round < 20; ++round) {
        // Even rounds mix the columns, and odd rounds the diagonals.
        const auto diagonal = round % 2;
        for (std::size_t i = 0; i < 4; ++i) {
            quarter_round(i, 4 + ((i + diagonal) % 4), 8 + ((i + (2 * diagonal)) % 4), 12 + ((i + (3 * diagonal)) % 4));
        }
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
        words[i] += state_[i];
    }
    std::memcpy(block_.data(), words.data(), block_.size());
    used_ = 0;
    // As in OpenSSL, the block counter overflows into the nonce.
    state_[13] += ++state_[12] == 0 ? 1 : 0;
}

void stream_cipher::apply(std::span<char> bytes) {
    for (auto& byte : bytes) {
        if (used_ == block_.size()) {
            next_block();
        }
        byte = static_cast<char>(byte ^ block_[used_++]);
    }
}

} // namespace cofferdam::guest
