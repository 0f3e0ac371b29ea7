#include "rpc/message.hpp"

#include "base/encoding.hpp"
#include "base/json_writer.hpp"

#include <algorithm>

namespace cofferdam::rpc {
namespace {

/// A multiple of 3, so that the pieces of base64 need no padding.
constexpr std::size_t piece_size = 48UL << 10U;

/// Removes the next piece of a text, which ends before a character and not inside one.
std::string_view take_text_piece(std::string_view& rest) {
    const auto is_continuation = [&](std::size_t at) { return (static_cast<unsigned char>(rest[at]) & 0xC0U) == 0x80; };
    auto end = std::min(rest.size(), piece_size);
    while (end < rest.size() && end < piece_size + 3 && is_continuation(end)) {
        ++end;
    }
    const auto piece = rest.substr(0, end);
    rest.remove_prefix(end);
    return piece;
}

bool is_utf8(std::string_view bytes) {
    while (!bytes.empty()) {
        if (repair_utf8(take_text_piece(bytes))) {
            return false;
        }
    }
    return true;
}

void write_as_text(std::string_view bytes, const byte_sink& write) {
    write("\"");
    while (!bytes.empty()) {
        const auto quoted = json_text(take_text_piece(bytes));
        write(std::string_view{quoted}.substr(1, quoted.size() - 2));
    }
    write("\"");
}

void write_as_base64(std::string_view bytes, const byte_sink& write) {
    write("\"");
    for (std::size_t at = 0; at < bytes.size(); at += piece_size) {
        write(to_base64(bytes.substr(at, piece_size)));
    }
    write("\"");
}

/// One of the ways in which a line holds bytes.
struct text_form {
    std::string name;
    void (*encode)(std::string_view, const byte_sink&);
    bool skips_utf8 = false;
};

void write_member(const text_form& form, const std::string& bytes, const byte_sink& write) {
    if (!form.skips_utf8 || !is_utf8(bytes)) {
        write(",\"" + form.name + "\":");
        form.encode(bytes, write);
    }
}

void write_member(const text_form& form, const message::files& files, const byte_sink& write) {
    bool has_any = false;
    for (const auto& [path, bytes] : files) {
        if (!form.skips_utf8 || !is_utf8(bytes)) {
            write((std::exchange(has_any, true) ? "," : ",\"" + form.name + "\":{") + json_text(path) + ':');
            form.encode(bytes, write);
        }
    }
    write(has_any ? "}" : "");
}

} // namespace

void message::append(message next) {
    // If memory runs out, it does so before anything has changed.
    if (const auto needed = data.size() + next.data.size(); needed > data.capacity()) {
        data.reserve(std::max(needed, 2 * data.size()));
    }
    const auto offset = json.size();
    json += next.json;
    for (auto& member : next.data) {
        data.emplace_back(std::move(member)).offset += offset;
    }
}

std::size_t message::size() const {
    auto total = json.size();
    for (const auto& member : data) {
        if (const auto* bytes = std::get_if<std::string>(&member.content)) {
            total += bytes->size();
            continue;
        }
        for (const auto& [path, content] : std::get<files>(member.content)) {
            total += path.size() + content.size();
        }
    }
    return total;
}

void write_json(const message& whole, const byte_sink& write) {
    const std::string_view json = whole.json;
    std::size_t written = 0;
    for (const auto& member : whole.data) {
        write(json.substr(written, member.offset - written));
        written = member.offset;
        const auto write_as = [&](const text_form& form) {
            std::visit([&](const auto& content) { write_member(form, content, write); }, member.content);
        };
        const std::string name{member.name};
        if (member.as_text) {
            write_as({name, write_as_text});
        }
        write_as({name + "_base64", write_as_base64, member.as_text});
    }
    write(json.substr(written));
}

std::string to_json(const message& whole) {
    std::string json;
    write_json(whole, [&](std::string_view piece) { json += piece; });
    return json;
}

std::vector<std::string> to_parts(message whole) {
    std::vector<std::string> parts(1);
    const auto add_part = [&](std::string& bytes) {
        parts.push_back(std::move(bytes));
        return std::to_string(parts.size() - 2);
    };
    std::string json;
    std::size_t written = 0;
    for (auto& member : whole.data) {
        json.append(whole.json, written, member.offset - written).append(",\"").append(member.name).append("_part\":");
        written = member.offset;
        if (auto* bytes = std::get_if<std::string>(&member.content)) {
            json += add_part(*bytes);
            continue;
        }
        json += '{';
        for (auto& [path, content] : std::get<message::files>(member.content)) {
            json.append(json.back() == '{' ? "" : ",").append(json_text(path)).append(":").append(add_part(content));
        }
        json += '}';
    }
    parts.front() = std::move(json.append(whole.json, written));
    return parts;
}

} // namespace cofferdam::rpc
