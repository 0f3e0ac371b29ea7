#pragma once

// Payload encoding: integers as 8 little-endian bytes; strings and lists as a count and then their content.
// A workspace's index is saved in it too, and so needs a new version if this changes.

#include "protocol/messages.hpp"

#include <limits>
#include <optional>
#include <type_traits>

namespace cofferdam::protocol {

template <class T>
void put(std::string& bytes, const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
        put(bytes, value.size());
        bytes += value;
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
        put(bytes, value.size());
        for (const auto& item : value) {
            put(bytes, item);
        }
    } else {
        for (unsigned shift = 0; shift < 64; shift += 8) {
            bytes += static_cast<char>(static_cast<std::uint64_t>(value) >> shift);
        }
    }
}

template <class T>
bool take(std::string_view& bytes, T& value) {
    if (bytes.size() < 8) {
        return false;
    }
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < 8; ++i) {
        number |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
    }
    bytes.remove_prefix(8);

    if constexpr (std::is_same_v<T, std::string>) {
        value = bytes.substr(0, number);
        bytes.remove_prefix(value.size());
        return value.size() == number;
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
        // Grown item by item: the count is the peer's claim.
        for (; number > 0; --number) {
            if (!take(bytes, value.emplace_back())) {
                return false;
            }
        }
        return true;
    } else if constexpr (std::is_same_v<T, stream>) {
        value = number == 0 ? stream::out : stream::err;
        return number <= 1;
    } else if constexpr (std::is_same_v<T, file_verb>) {
        value = static_cast<file_verb>(number);
        return number <= static_cast<std::uint64_t>(file_verb::send_changes);
    } else {
        value = static_cast<T>(number);
        return number <= std::uint64_t{std::numeric_limits<T>::max()};
    }
}

/// `fields` is a tuple of references.
template <class Fields>
void put_all(std::string& bytes, const Fields& fields) {
    std::apply([&](const auto&... field) { (put(bytes, field), ...); }, fields);
}

template <class Fields>
bool take_all(std::string_view& bytes, const Fields& fields) {
    return std::apply([&](auto&... field) { return (take(bytes, field) && ...); }, fields);
}

template <class Message>
void append_message(std::string& wire, Message message) {
    std::string payload;
    put_all(payload, message.fields());
    append_frames(wire, Message::type, payload);
}

/// Nothing unless `payload` is exactly one well-formed message.
template <class Message>
std::optional<Message> decode(std::string_view payload) {
    Message message;
    const bool whole = take_all(payload, message.fields());
    return whole && payload.empty() ? std::optional{std::move(message)} : std::nullopt;
}

} // namespace cofferdam::protocol
