#include "rpc/batch_line.hpp"

#include "base/bounded_json.hpp"
#include "rpc/json_rpc.hpp"
#include "rpc/request_json.hpp"

#include <stdexcept>

namespace cofferdam::rpc {
namespace {

/// Reads the fields `id`, `sandbox` and `close`. The id comes first, so that an error can be reported under it.
void read_envelope(const boost::json::object& fields, const std::string& written_id, batch_line& line) {
    if (has_field(fields, "id")) {
        line.id = id_to_json(fields.at("id"), written_id);
        if (line.id == null_id) {
            throw std::invalid_argument{"id must be a string or a number"};
        }
    }
    for (const auto* name : {"sandbox", "shell"}) {
        if (has_field(fields, name) && require_string(fields.at(name), name).empty()) {
            throw std::invalid_argument{std::string{name} + " must be a name, and is empty"};
        }
    }
    if (has_field(fields, "close") && !fields.at("close").is_bool()) {
        throw std::invalid_argument{"close must be true or false"};
    }
    line.closes = has_field(fields, "close") && fields.at("close").get_bool();
    if (has_field(fields, "sandbox")) {
        line.sandbox = fields.at("sandbox").get_string();
    } else if (line.closes || has_field(fields, "shell")) {
        throw std::invalid_argument{"shell and close need a sandbox"};
    }
}

} // namespace

std::vector<batch_line> batch_parser::feed(std::string_view bytes) {
    std::vector<batch_line> lines;
    for (const auto& [number, text, error] : lines_.feed(bytes)) {
        auto& line = lines.emplace_back();
        line.number = number;
        line.error = error;
        if (!error.empty()) {
            continue;
        }
        try {
            parse(text, line);
            line.size = text.size();
        } catch (const std::invalid_argument& thrown) {
            line.settings = {};
            line.closes = false;
            line.error = thrown.what();
        }
    }
    return lines;
}

void batch_parser::parse(std::string_view text, batch_line& line) const {
    const auto [value, written_id] = parse_bounded_json(text, max_depth_);
    if (!value.is_object()) {
        throw std::invalid_argument{"a request must be a JSON object"};
    }
    const auto& fields = value.get_object();
    read_envelope(fields, written_id, line);
    line.settings =
        request_from_json(fields, line.sandbox.empty() ? defaults_ : request::settings{}, {"id", "sandbox", "close"});
    if (!line.closes) {
        check_command_fields(fields);
    } else if (has_field(fields, "script") || has_field(fields, "argv")) {
        throw std::invalid_argument{"a line that closes a sandbox runs nothing; give the command a line of its own"};
    }
}

} // namespace cofferdam::rpc
