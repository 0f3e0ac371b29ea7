#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace cofferdam {

/// `bytes` as a JSON string, with what is not UTF-8 replaced.
std::string json_text(std::string_view bytes);

/// Writes a JSON array. `to_json` returns the JSON of one item.
template <class Items, class ToJson>
std::string json_array(const Items& items, ToJson to_json) {
    std::string list = "[";
    for (const auto& item : items) {
        list.append(list.size() == 1 ? "" : ",").append(to_json(item));
    }
    return list + ']';
}

/// Writes a JSON object on one line. Boost.JSON's serializer would need a copy of each text, and would write 12.5
/// as 1.25E1.
class json_object {
public:
    /// `name` needs no escaping.
    void raw(std::string_view name, std::string_view json);

    void text(std::string_view name, std::string_view value) { raw(name, json_text(value)); }
    void text_or_null(std::string_view name, std::string_view value) {
        raw(name, value.empty() ? "null" : json_text(value));
    }
    /// Adds `bytes` as text, and also as `NAME_base64` if they are not UTF-8.
    void text_with_exact_bytes(std::string_view name, std::string_view bytes);
    void flag(std::string_view name, bool value) { raw(name, value ? "true" : "false"); }
    void number(std::string_view name, std::integral auto value) { raw(name, std::to_string(value)); }
    void number(std::string_view name, std::optional<int> value) { raw(name, value ? std::to_string(*value) : "null"); }
    void milliseconds(std::string_view name, std::chrono::microseconds time);

    template <class Texts>
    void texts(std::string_view name, const Texts& values) {
        raw(name, json_array(values, json_text));
    }

    /// How much has been written.
    [[nodiscard]] std::size_t size() const { return json_.size(); }
    std::string finish() { return std::move(json_ += '}'); }

private:
    std::string json_ = "{";
};

} // namespace cofferdam
