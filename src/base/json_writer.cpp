#include "base/json_writer.hpp"

#include "base/encoding.hpp"
#include "base/text.hpp"

#include <boost/json/serialize.hpp>

namespace cofferdam {

std::string json_text(std::string_view bytes) {
    const auto repaired = repair_utf8(bytes);
    auto json = boost::json::serialize(boost::json::string_view{repaired ? *repaired : bytes});
    // JSON allows the control characters from U+0080 on as they are, but a terminal would obey them. `printable` writes
    // them as JSON does, and the serializer has left it no others but DEL.
    if (json.find('\xC2') != std::string::npos) {
        json = printable(json, "\x7f");
    }
    return json;
}

void json_object::raw(std::string_view name, std::string_view json) {
    json_.append(json_.size() == 1 ? "\"" : ",\"").append(name).append("\":").append(json);
}

void json_object::text_with_exact_bytes(std::string_view name, std::string_view bytes) {
    text(name, bytes);
    if (repair_utf8(bytes)) {
        raw(std::string{name} + "_base64", '"' + to_base64(bytes) + '"');
    }
}

void json_object::milliseconds(std::string_view name, std::chrono::microseconds time) {
    raw(name, std::to_string(time.count() / 1000) + '.' + std::to_string(1000 + (time.count() % 1000)).substr(1));
}

} // namespace cofferdam
