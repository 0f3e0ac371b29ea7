#include "rpc/batch_line.hpp"

#include "base/bounded_json.hpp"
#include "rpc/field_values.hpp"
#include "rpc/json_rpc.hpp"
#include "rpc/request_json.hpp"
#include "rpc/trust.hpp"

#include <stdexcept>

namespace cofferdam::rpc {
namespace {

/// Reads the fields `id`, `sandbox`, `close` and `snapshot`. The id comes first, so that an error can be reported under
/// it.
void read_envelope(const boost::json::object& fields, const std::string& written_id, batch_line& line) {
    if (has_field(fields, "id")) {
        line.id = id_to_json(fields.at("id"), written_id);
        if (line.id == null_id) {
            throw std::invalid_argument{"id must be a string or a number"};
        }
    }
    const auto name_in = [&](std::string_view field) {
        return has_field(fields, field) ? read_name(fields.at(field), field) : std::string{};
    };
    line.sandbox = name_in("sandbox");
    line.snapshot = name_in("snapshot");
    const auto shell = name_in("shell");
    line.closes = has_field(fields, "close") && read_flag(fields.at("close"), "close");
    if (line.sandbox.empty() && (line.closes || !shell.empty())) {
        throw std::invalid_argument{"shell and close need a sandbox"};
    }
    if (!line.snapshot.empty() && (line.sandbox.empty() || line.closes)) {
        throw std::invalid_argument{"snapshot needs a sandbox, and close needs a line of its own"};
    }
}

/// Rejects a line that closes or saves a sandbox, if it also has work for the sandbox to do.
void check_runs_nothing(const boost::json::object& fields, const batch_line& line) {
    const std::string subject = line.closes ? "a line that closes a sandbox" : "a line with a snapshot";
    if (count_commands(fields) != 0) {
        throw std::invalid_argument{subject + " runs nothing; give the command a line of its own"};
    }
    if (line.settings.files != request::transfers{}) {
        throw std::invalid_argument{subject + " transfers no files; they need a line with a command"};
    }
}

} // namespace

std::vector<batch_line> batch_parser::feed(std::string_view bytes) {
    std::vector<batch_line> lines;
    for (const auto& [number, text, error] : lines_.feed(bytes)) {
        auto& line = lines.emplace_back();
        line.number = number;
        line.error = error;
        try {
            if (error.empty()) {
                parse(text, line);
                line.size = text.size();
                continue;
            }
        } catch (const std::invalid_argument& thrown) {
            line.error = thrown.what();
        } catch (const std::bad_alloc&) {
            line.error = no_memory_for_line;
        }
        line.settings = {};
        line.closes = false;
        line.snapshot.clear();
        if (line.error == no_memory_for_line && line.id == null_id) {
            line.id = id_near_start(text);
        }
    }
    return lines;
}

void batch_parser::parse(std::string_view text, batch_line& line) const {
    auto [value, written_id, ambiguity] = parse_bounded_json(text, max_depth_);
    if (!value.is_object()) {
        throw std::invalid_argument{"a request must be a JSON object"};
    }
    auto& fields = value.get_object();
    read_envelope(fields, written_id, line);
    if (!ambiguity.empty()) {
        throw std::invalid_argument{ambiguity};
    }
    const std::initializer_list<std::string_view> envelope{"id", "sandbox", "close", "snapshot"};
    line.settings = request_from_json(fields, defaults_, envelope);
    if (line.closes || !line.snapshot.empty()) {
        check_runs_nothing(fields, line);
    } else {
        check_command_fields(fields);
    }
    if (trust_ == line_trust::untrusted) {
        check_within_options(fields, line.settings, defaults_);
        if (!line.snapshot.empty()) {
            throw needs_trust("snapshot");
        }
    }
    if (!line.sandbox.empty()) {
        line.container_fields = container_fields_of(fields);
        line.names_user = has_field(fields, "user");
        for (const auto& field : line.container_fields) {
            fields.erase(field.key());
        }
        line.settings = {}; // The input may be large, so the first copy is freed before the second is made.
        // The sandbox supplies the settings that the line leaves out.
        line.settings = request_from_json(fields, {}, envelope);
    }
}

} // namespace cofferdam::rpc
