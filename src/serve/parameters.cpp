#include "serve/parameters.hpp"

#include "base/encoding.hpp"
#include "base/text.hpp"

#include <algorithm>

namespace cofferdam::serve {
namespace {

std::string take_part(const boost::json::value& number, const std::string& name,
                      std::span<std::optional<std::string>> parts) {
    const auto index = read_count(number, name);
    if (index >= parts.size()) {
        throw std::invalid_argument{name + " names a part that the message does not have"};
    }
    auto part = std::exchange(parts[index], std::nullopt);
    return part ? *std::move(part) : throw std::invalid_argument{name + " names a part a second time"};
}

/// Moves the member `key` of `from` to a new part, and names that as the member `part_key` of `to`.
void move_to_part(boost::json::object& from, const std::string& key, bool in_base64, boost::json::object& to,
                  const std::string& part_key, std::vector<std::string>& parts) {
    const auto* text = member(from, key).if_string();
    if (text == nullptr || to.contains(part_key)) {
        return;
    }
    if (auto bytes = in_base64 ? from_base64(*text) : std::string{*text}) {
        from.erase(key);
        to[part_key] = parts.size();
        parts.push_back(*std::move(bytes));
    }
}

} // namespace

std::string parameters::bytes(const std::string& name) const {
    const auto encoded = name + "_base64";
    const auto part = name + "_part";
    if (std::ranges::count(std::array{has(name), has(encoded), has(part)}, true) > 1) {
        throw std::invalid_argument{"give " + name + " or " + encoded + " or " + part + ", not two of them"};
    }
    return has(part) ? take_part(member(fields, part), part, parts)
                     : required(has(encoded) ? encoded : name, read_bytes);
}

void parameters::add_parts_to(request& own) const {
    if (own_copies != nullptr) {
        for (const auto& [source, folder] : own_copies->copied_in) {
            own.copy_in(source, folder);
        }
        for (const auto& [source, folder] : own_copies->copied_out) {
            own.copy_out(source, folder);
        }
    }
    if (has("stdin_part")) {
        own.input(bytes("stdin"));
    }
    if (!has("files_part")) {
        return;
    }
    const auto* files = member(fields, "files_part").if_object();
    if (files == nullptr) {
        throw std::invalid_argument{"files_part must be an object"};
    }
    for (const auto& [path, number] : *files) {
        if (own.values().files.written.contains(path)) {
            throw std::invalid_argument{"give " + quote(path) + " in only one of files, files_base64 and files_part"};
        }
        auto bytes = take_part(number, "files_part", parts);
        const auto& modes = own.values().files.modes;
        const auto mode = modes.find(path);
        mode != modes.end() ? own.file(path, std::move(bytes), mode->second) : own.file(path, std::move(bytes));
    }
}

void move_data_to_parts(boost::json::object& params, rpc::field_names known, std::vector<std::string>& parts) {
    const auto may_add = [&](const std::string& name) {
        return std::ranges::count(known, name) != 0 && !params.contains(name);
    };
    boost::json::object file_parts;
    for (const bool in_base64 : {false, true}) {
        const std::string suffix = in_base64 ? "_base64" : "";
        for (const std::string name : {"stdin", "data", "archive"}) {
            if (may_add(name + "_part")) {
                move_to_part(params, name + suffix, in_base64, params, name + "_part", parts);
            }
        }
        if (!may_add("files_part") || !member(params, "files" + suffix).is_object()) {
            continue;
        }
        auto& files = params.at("files" + suffix).get_object();
        // Erasing a member moves only the last one.
        for (auto left = files.size(); left > 0; --left) {
            const std::string path = files.begin()[left - 1].key();
            move_to_part(files, path, in_base64, file_parts, path, parts);
        }
    }
    if (!file_parts.empty()) {
        params["files_part"] = std::move(file_parts);
    }
}

} // namespace cofferdam::serve
