#pragma once

// These helpers build the bytes that a guest would send.

#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"
#include "protocol/codec.hpp"

#include <sys/stat.h>

namespace testing {

/// Returns the messages as consecutive protocol frames.
template <class... Messages>
std::string encode_messages(Messages... messages) {
    std::string wire;
    (cofferdam::protocol::append_message(wire, std::move(messages)), ...);
    return wire;
}

/// Encodes one entry of a tree stream. `content` is a file's content or a link's target.
inline std::string tree_record(const std::string& name, std::uint32_t mode, const std::string& content = {}) {
    const bool is_link = S_ISLNK(mode);
    cofferdam::protocol::file_entry entry{name, mode, is_link ? 0 : content.size(), 0, is_link ? content : ""};
    std::string fields;
    std::string header;
    cofferdam::protocol::put_all(fields, entry.fields());
    cofferdam::protocol::put(header, fields);
    return is_link ? header : header + content;
}

} // namespace testing
