#include "batch/line.hpp"

#include "rpc/json_rpc.hpp"

namespace cofferdam::batch {
namespace {

using rpc::has_field;

/// Reads the fields `id`, `sandbox`, `close` and `snapshot`. The id comes first, so that an error can be reported under
/// it.
void read_envelope(const boost::json::object& fields, const std::string& written_id, line& parsed) {
    if (has_field(fields, "id")) {
        parsed.id = rpc::id_to_json(fields.at("id"), written_id);
        if (parsed.id == rpc::null_id) {
            throw std::invalid_argument{"id must be a string or a number"};
        }
    }
    const auto name_in = [&](std::string_view field) {
        return has_field(fields, field) ? read_name(fields.at(field), field) : std::string{};
    };
    parsed.sandbox = name_in("sandbox");
    parsed.snapshot = name_in("snapshot");
    parsed.closes = has_field(fields, "close") && read_flag(fields.at("close"), "close");
    if (parsed.sandbox.empty() && parsed.closes) {
        throw std::invalid_argument{"close needs a sandbox"};
    }
    if (!parsed.snapshot.empty() && (parsed.sandbox.empty() || parsed.closes)) {
        throw std::invalid_argument{"snapshot needs a sandbox, and close needs a line of its own"};
    }
}

/// Rejects a line that closes or saves a sandbox, if it also has work for the sandbox to do.
void check_runs_nothing(const boost::json::object& fields, const line& parsed) {
    const std::string subject = parsed.closes ? "a line that closes a sandbox" : "a line with a snapshot";
    if (rpc::has_command(fields)) {
        throw std::invalid_argument{subject + " runs nothing; give the command a line of its own"};
    }
    if (parsed.own.values().files != request::transfers{}) {
        throw std::invalid_argument{subject + " transfers no files; they need a line with a command"};
    }
}

void read_line(std::string_view text, std::size_t max_depth, const serve::configuration& config, line& parsed) {
    const auto [value, written_id, ambiguity] = parse_bounded_json(text, max_depth);
    if (!value.is_object()) {
        throw std::invalid_argument{"a request must be a JSON object"};
    }
    const auto& fields = value.get_object();
    read_envelope(fields, written_id, parsed);
    if (!ambiguity.empty()) {
        throw std::invalid_argument{ambiguity};
    }
    parsed.own = config.read_request(fields, std::to_array<std::string_view>({"id", "sandbox", "close", "snapshot"}));
    if (parsed.closes || !parsed.snapshot.empty()) {
        check_runs_nothing(fields, parsed);
    } else {
        rpc::require_command(fields);
    }
    if (!parsed.snapshot.empty()) {
        config.client->require(serve::privilege::administration, "snapshot");
    }
}

} // namespace

line parse_line(const rpc::input_line& input, std::size_t max_depth, const serve::configuration& config) {
    line parsed;
    line rejected;
    parsed.number = rejected.number = input.number;
    parsed.size = input.text.size();
    rejected.error = input.error;
    try {
        if (input.error.empty()) {
            read_line(input.text, max_depth, config, parsed);
            return parsed;
        }
    } catch (const std::invalid_argument& thrown) {
        rejected.error = thrown.what();
    } catch (const std::bad_alloc&) {
        rejected.error = rpc::no_memory_for_line;
    }
    const bool lacks_id = rejected.error == rpc::no_memory_for_line && parsed.id == rpc::null_id;
    rejected.id = lacks_id ? rpc::id_near_start(input.text) : parsed.id;
    return rejected;
}

} // namespace cofferdam::batch
