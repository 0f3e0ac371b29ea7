#include "rpc/request_json.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace cofferdam::rpc {
namespace {

namespace json = boost::json;

isolation isolation_from_json(const boost::json::value& value) {
    std::string choices;
    for (const auto& [name, mode] : isolation_names()) {
        if (value.is_string() && value.get_string() == name) {
            return mode;
        }
        choices += (choices.empty() ? "\"" : " or \"") + name + '"';
    }
    throw std::invalid_argument{"isolation must be " + choices};
}

std::vector<std::string> argv_from_json(const json::value& value) {
    if (!value.is_array()) {
        throw std::invalid_argument{"argv must be an array of strings"};
    }
    std::vector<std::string> argv;
    for (const auto& argument : value.get_array()) {
        argv.push_back(require_string(argument, "each item of argv"));
    }
    return argv;
}

void add_env(const json::value& value, request::settings& settings) {
    if (!value.is_object()) {
        throw std::invalid_argument{"env must be an object"};
    }
    for (const auto& [name, text] : value.get_object()) {
        settings.env.insert_or_assign(std::string{name}, require_string(text, "the value of env " + quote(name)));
    }
}

/// Returns the setting that the plain string field `name` maps to, or null if `name` is no such field.
std::string* text_field(std::string_view name, request::settings& settings) {
    for (const auto& [field_name, field] : {std::pair{"cwd", &settings.cwd},
                                            {"tenant", &settings.tenant},
                                            {"shell", &settings.shell},
                                            {"tool", &settings.tool},
                                            {"intent", &settings.intent},
                                            {"workflow_state", &settings.workflow_state},
                                            {"approval_token", &settings.approval_token}}) {
        if (name == field_name) {
            return field;
        }
    }
    return nullptr;
}

void set_field(std::string_view name, const json::value& value, request::settings& settings) {
    if (auto* text = text_field(name, settings)) {
        *text = require_string(value, name);
    } else if (name == "script") {
        settings.script = require_string(value, name);
    } else if (name == "argv") {
        settings.argv = argv_from_json(value);
    } else if (name == "stdin") {
        settings.input = require_string(value, name);
    } else if (name == "stdin_base64") {
        settings.input = from_base64(require_string(value, name));
        if (!settings.input) {
            throw std::invalid_argument{"stdin_base64 is not base64"};
        }
    } else if (name == "env") {
        add_env(value, settings);
    } else if (name == "workspace") {
        settings.workspace = require_string(value, name);
        settings.stored = nullptr;
    } else if (name == "timeout_ms") {
        if (!value.is_number()) {
            throw std::invalid_argument{"timeout_ms must be a number"};
        }
        settings.timeout = std::chrono::milliseconds{
            static_cast<std::int64_t>(std::ceil(std::clamp(value.to_number<double>(), -1e18, 1e18)))};
        settings.timeout_given = true;
    } else if (name == "isolation") {
        settings.isolation = isolation_from_json(value);
    } else {
        // Ignoring an unknown field could drop a limit that the caller relies on.
        throw std::invalid_argument{"unknown field " + quote(name.substr(0, 100))};
    }
}

} // namespace

const std::map<std::string, isolation>& isolation_names() {
    static const std::map<std::string, isolation> names{{"fresh", isolation::fresh}, {"reuse", isolation::reuse}};
    return names;
}

bool has_field(const json::object& fields, std::string_view name) {
    return !member(fields, name).is_null();
}

std::string require_string(const json::value& value, std::string_view description) {
    if (!value.is_string()) {
        throw std::invalid_argument{std::string{description} + " must be a string"};
    }
    return text_of(value);
}

request::settings request_from_json(const json::object& fields, request::settings defaults,
                                    std::initializer_list<std::string_view> envelope_fields) {
    auto settings = std::move(defaults);
    for (const auto& [name, value] : fields) {
        if (!value.is_null() && std::ranges::count(envelope_fields, std::string_view{name}) == 0) {
            set_field(name, value, settings);
        }
    }
    return settings;
}

void check_command_fields(const json::object& fields) {
    if (has_field(fields, "script") == has_field(fields, "argv")) {
        throw std::invalid_argument{"a request needs either script or argv"};
    }
    if (has_field(fields, "stdin") && has_field(fields, "stdin_base64")) {
        throw std::invalid_argument{"give stdin or stdin_base64, not both"};
    }
}

} // namespace cofferdam::rpc
