#include "rpc/request_json.hpp"

#include "base/json.hpp"
#include "base/text.hpp"
#include "request/field_values.hpp"
#include "request/setting.hpp"

#include <algorithm>
#include <stdexcept>

namespace cofferdam::rpc {
namespace {

constexpr std::array<std::string_view, 6> command_fields{"script",        "argv",        "python",
                                                         "python_base64", "python_file", "python_module"};
constexpr const char* needs_one_command =
    "a request needs either script or argv or python or python_file or python_module";

/// Ignoring an unknown field could drop a limit that the caller relies on.
void require_known(std::string_view name, field_names known) {
    if (std::ranges::count(known, name) == 0) {
        throw std::invalid_argument{"unknown field " + quote(name.substr(0, 100))};
    }
}

const std::map<std::string, const setting*, std::less<>>& settings_by_field() {
    static const auto rows = [] {
        std::map<std::string, const setting*, std::less<>> found;
        for (const auto& row : all_settings()) {
            const auto type = row.member->type;
            if (type != value_type::none) {
                found.emplace(row.field(), &row);
            }
            if (type == value_type::bytes || type == value_type::files) {
                found.emplace(row.field() + "_base64", &row);
            }
        }
        return found;
    }();
    return rows;
}

request read_one_command(std::string_view name, const boost::json::value& value, const boost::json::value& args) {
    if (name.starts_with("python")) {
        auto arguments = args.is_null() ? std::vector<std::string>{} : read_texts(args, "args");
        if (name == "python_file") {
            return request::python_file(read_name(value, name), std::move(arguments));
        }
        return name == "python_module" ? request::python_module(read_name(value, name), std::move(arguments))
                                       : request::python(read_bytes(value, name), std::move(arguments));
    }
    return name == "argv" ? request::argv(read_texts(value, name)) : request::script(read_text(value, name));
}

request read_command(const boost::json::object& fields) {
    request req;
    int count = 0;
    for (const auto name : command_fields) {
        if (has_field(fields, name)) {
            req = read_one_command(name, member(fields, name), member(fields, "args"));
            ++count;
        }
    }
    if (count > 1) {
        throw std::invalid_argument{needs_one_command};
    }
    if (has_field(fields, "args") && !req.values().warm_python) {
        throw std::invalid_argument{"args goes with python, python_file or python_module"};
    }
    return req;
}

void check_one_form_of_bytes(const boost::json::object& fields) {
    if (has_field(fields, "stdin") && has_field(fields, "stdin_base64")) {
        throw std::invalid_argument{"give stdin or stdin_base64, not both"};
    }
    if (const auto* files = member(fields, "files").if_object()) {
        for (const auto& file : *files) {
            if (!member(member(fields, "files_base64"), file.key()).is_null()) {
                throw std::invalid_argument{"give " + quote(file.key()) + " in files or in files_base64, not both"};
            }
        }
    }
}

} // namespace

bool has_field(const boost::json::object& fields, std::string_view name) {
    return !member(fields, name).is_null();
}

void check_known_fields(const boost::json::object& fields, field_names known) {
    for (const auto& [name, value] : fields) {
        if (!value.is_null()) {
            require_known(name, known);
        }
    }
}

request request_from_json(const boost::json::object& fields, field_names envelope) {
    auto req = read_command(fields);
    for (const auto& [key, value] : fields) {
        const std::string_view name = key;
        if (value.is_null() || name == "args" || std::ranges::count(command_fields, name) != 0) {
            continue;
        }
        if (const auto found = settings_by_field().find(name); found != settings_by_field().end()) {
            found->second->read(value, name, req);
        } else {
            require_known(name, envelope);
        }
    }
    check_one_form_of_bytes(fields);
    return req;
}

bool has_command(const boost::json::object& fields) {
    return std::ranges::any_of(command_fields, [&](std::string_view name) { return has_field(fields, name); });
}

void require_command(const boost::json::object& fields) {
    if (!has_command(fields)) {
        throw std::invalid_argument{needs_one_command};
    }
}

} // namespace cofferdam::rpc
