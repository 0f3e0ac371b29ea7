#pragma once

// The encoding of payloads. An integer is 8 little-endian bytes. A string or a list is a count and then its content.
// A workspace's index is stored in this encoding too, so it needs a new version if the encoding changes.

#include "protocol/messages.hpp"

#include <limits>
#include <optional>
#include <type_traits>

namespace cofferdam::protocol {

template <class T>
constexpr bool is_list = std::is_same_v<T, std::vector<std::string>> || std::is_same_v<T, std::vector<std::uint32_t>>;

/// Appends the encoding of `value` to `bytes`.
template <class T>
void put(std::string& bytes, const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
        put(bytes, value.size());
        bytes += value;
    } else if constexpr (is_list<T>) {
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

/// Decodes `value` from the start of `bytes`, and removes what it has used. Returns false if the bytes are too few or
/// the value is out of range.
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
    } else if constexpr (is_list<T>) {
        // The list grows item by item, because the count comes from the peer and cannot be trusted.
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
        return number <= static_cast<std::uint64_t>(file_verb::restore_home);
    } else if constexpr (std::is_same_v<T, watched_limit>) {
        value = static_cast<watched_limit>(number);
        return number <= static_cast<std::uint64_t>(watched_limit::sockets);
    } else {
        value = static_cast<T>(number);
        return number <= std::uint64_t{std::numeric_limits<T>::max()};
    }
}

/// Calls `put` for each of `fields`, which is a tuple of references.
template <class Fields>
void put_all(std::string& bytes, const Fields& fields) {
    std::apply([&](const auto&... field) { (put(bytes, field), ...); }, fields);
}

/// Calls `take` for each of `fields`, until one fails.
template <class Fields>
bool take_all(std::string_view& bytes, const Fields& fields) {
    return std::apply([&](auto&... field) { return (take(bytes, field) && ...); }, fields);
}

/// Appends `message` to `buffer`, in as many frames as it needs.
template <class Message>
void append_message(std::string& buffer, Message message) {
    std::string payload;
    put_all(payload, message.fields());
    append_frames(buffer, Message::type, payload);
}

/// Returns nothing unless `payload` is exactly one well-formed message.
template <class Message>
std::optional<Message> decode(std::string_view payload) {
    Message message;
    const bool complete = take_all(payload, message.fields());
    return complete && payload.empty() ? std::optional{std::move(message)} : std::nullopt;
}

} // namespace cofferdam::protocol
