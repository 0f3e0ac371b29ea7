#include "rpc/request_json.hpp"

#include "base/json.hpp"
#include "base/text.hpp"
#include "rpc/request_fields.hpp"
#include "rpc/trust.hpp"

#include <algorithm>
#include <stdexcept>

namespace cofferdam::rpc {
namespace {

/// Ignoring an unknown field could drop a limit that the caller relies on.
void reject_unknown_fields(const boost::json::object& fields, std::initializer_list<std::string_view> known,
                           std::span<const request_field> also_known) {
    for (const auto& [key, value] : fields) {
        const std::string_view name = key;
        if (!value.is_null() && std::ranges::count(known, name) == 0 &&
            std::ranges::count(also_known, name, &request_field::name) == 0) {
            throw std::invalid_argument{"unknown field " + quote(name.substr(0, 100))};
        }
    }
}

} // namespace

bool has_field(const boost::json::object& fields, std::string_view name) {
    return !member(fields, name).is_null();
}

void check_known_fields(const boost::json::object& fields, std::initializer_list<std::string_view> known) {
    reject_unknown_fields(fields, known, {});
}

request::settings request_from_json(const boost::json::object& fields, request::settings defaults,
                                    std::initializer_list<std::string_view> envelope_fields) {
    reject_unknown_fields(fields, envelope_fields, request_fields());
    auto settings = std::move(defaults);
    for (const auto& field : request_fields()) {
        if (const auto& value = member(fields, field.name); !value.is_null()) {
            field.read(value, settings);
        }
    }
    return settings;
}

std::ptrdiff_t count_commands(const boost::json::object& fields) {
    return std::ranges::count_if(std::array{"script", "argv", "python", "python_base64"},
                                 [&](const char* name) { return has_field(fields, name); });
}

void check_command_fields(const boost::json::object& fields) {
    if (count_commands(fields) != 1) {
        throw std::invalid_argument{"a request needs either script or argv or python"};
    }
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

void check_within_options(const boost::json::object& fields, const request::settings& settings,
                          const request::settings& options) {
    for (const auto& field : request_fields()) {
        if (has_field(fields, field.name) && !field.within(settings, options)) {
            throw needs_trust(field.name);
        }
    }
}

boost::json::object container_fields_of(const boost::json::object& fields) {
    boost::json::object selected;
    for (const auto& field : request_fields()) {
        if (field.applies_to == request_field::scope::container && has_field(fields, field.name)) {
            selected.emplace(field.name, fields.at(field.name));
        }
    }
    return selected;
}

void check_same_container(const boost::json::object& container_fields, const request::settings& opened_with) {
    if (container_fields.empty()) {
        return;
    }
    const auto settings = request_from_json(container_fields, opened_with);
    for (const auto& field : request_fields()) {
        if (has_field(container_fields, field.name) && !field.equal(settings, opened_with)) {
            throw std::invalid_argument{"the sandbox was opened with another " + std::string{field.name}};
        }
    }
}

} // namespace cofferdam::rpc
