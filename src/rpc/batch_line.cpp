#include "rpc/batch_line.hpp"

#include "base/bounded_json.hpp"
#include "base/encoding.hpp"
#include "base/text.hpp"

#include <boost/json/serialize.hpp>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace cofferdam::cli {
namespace {

namespace json = boost::json;

[[noreturn]] void refuse(const std::string& cause) {
    throw std::invalid_argument{cause};
}

std::string as_text(const json::value& value, std::string_view what) {
    if (!value.is_string()) {
        refuse(std::string{what} + " must be a string");
    }
    return std::string{value.get_string()};
}

std::string as_id(const json::value& value, const std::string& as_written) {
    if (!value.is_string() && !value.is_number()) {
        refuse("id must be a string or a number");
    }
    return value.is_double() ? as_written : json::serialize(value);
}

std::vector<std::string> as_argv(const json::value& value) {
    if (!value.is_array()) {
        refuse("argv must be an array of strings");
    }
    std::vector<std::string> words;
    for (const auto& word : value.get_array()) {
        words.push_back(as_text(word, "each item of argv"));
    }
    return words;
}

void add_env(const json::value& value, request::settings& asked) {
    if (!value.is_object()) {
        refuse("env must be an object");
    }
    for (const auto& [name, text] : value.get_object()) {
        asked.env.insert_or_assign(std::string{name}, as_text(text, "the value of env " + quote(name)));
    }
}

std::string* text_field(std::string_view name, request::settings& asked) {
    for (const auto& [known, field] : {std::pair{"cwd", &asked.cwd},
                                       {"tenant", &asked.tenant},
                                       {"shell", &asked.shell},
                                       {"tool", &asked.tool},
                                       {"intent", &asked.intent},
                                       {"workflow_state", &asked.workflow_state},
                                       {"approval_token", &asked.approval_token}}) {
        if (name == known) {
            return field;
        }
    }
    return nullptr;
}

void set_field(std::string_view name, const json::value& value, request::settings& asked) {
    if (auto* text = text_field(name, asked)) {
        *text = as_text(value, name);
    } else if (name == "script") {
        asked.script = as_text(value, name);
    } else if (name == "argv") {
        asked.argv = as_argv(value);
    } else if (name == "stdin") {
        asked.input = as_text(value, name);
    } else if (name == "stdin_base64") {
        asked.input = from_base64(as_text(value, name));
        if (!asked.input) {
            refuse("stdin_base64 is not base64");
        }
    } else if (name == "env") {
        add_env(value, asked);
    } else if (name == "workspace") {
        asked.workspace = as_text(value, name);
        asked.stored = nullptr;
    } else if (name == "timeout_ms") {
        if (!value.is_number()) {
            refuse("timeout_ms must be a number");
        }
        asked.timeout = std::chrono::milliseconds{
            static_cast<std::int64_t>(std::ceil(std::clamp(value.to_number<double>(), -1e18, 1e18)))};
        asked.timeout_given = true;
    } else if (name == "isolation") {
        if (value != "fresh" && value != "reuse") {
            refuse(R"(isolation must be "fresh" or "reuse")");
        }
        asked.isolation = value == "reuse" ? isolation::reuse : isolation::fresh;
    } else {
        // Ignoring it could drop a limit that the caller relies on.
        refuse("unknown field " + quote(name.substr(0, 100)));
    }
}

} // namespace

std::vector<batch_line> batch_parser::feed(std::string_view bytes) {
    std::vector<batch_line> lines;
    for (const auto& [number, text, error] : lines_.feed(bytes)) {
        auto& line = lines.emplace_back();
        line.number = number;
        try {
            if (!error.empty()) {
                refuse(error);
            }
            parse(text, line);
            line.size = text.size();
        } catch (const std::invalid_argument& thrown) {
            line.asked = {};
            line.closes = false;
            line.error = thrown.what();
        }
    }
    return lines;
}

void batch_parser::parse(std::string_view text, batch_line& line) const {
    const auto [value, written_id] = parse_bounded_json(text, max_depth_);
    if (!value.is_object()) {
        refuse("a request must be a JSON object");
    }
    const auto& fields = value.get_object();
    const auto given = [&](std::string_view name) { return fields.contains(name) && !fields.at(name).is_null(); };
    if (given("id")) {
        line.id = as_id(fields.at("id"), written_id);
    }
    for (const auto* name : {"sandbox", "shell"}) {
        if (given(name) && as_text(fields.at(name), name).empty()) {
            refuse(std::string{name} + " must be a name, and is empty");
        }
    }
    if (given("close") && !fields.at("close").is_bool()) {
        refuse("close must be true or false");
    }
    line.closes = given("close") && fields.at("close").get_bool();
    if (given("sandbox")) {
        line.sandbox = fields.at("sandbox").get_string();
    } else if (line.closes || given("shell")) {
        refuse("shell and close need a sandbox");
    } else {
        line.asked = defaults_;
    }
    for (const auto& [name, content] : fields) {
        if (name != "id" && name != "sandbox" && name != "close" && !content.is_null()) {
            set_field(name, content, line.asked);
        }
    }
    if (line.closes) {
        if (given("script") || given("argv")) {
            refuse("a line that closes a sandbox runs nothing; give the command a line of its own");
        }
        return;
    }
    if (given("script") == given("argv")) {
        refuse("a request needs either script or argv");
    }
    if (given("stdin") && given("stdin_base64")) {
        refuse("give stdin or stdin_base64, not both");
    }
}

} // namespace cofferdam::cli
