// The options of a request's settings, which follow from the table in request/.

#include "base/json.hpp"
#include "base/units.hpp"
#include "cli/application.hpp"
#include "cli/header_file.hpp"
#include "cli/option_groups.hpp"
#include "cli/option_tools.hpp"
#include "request/setting.hpp"

namespace cofferdam::cli {
namespace {

/// Adds one value of an option to `value`, which is the setting's JSON so far.
void add_as_json(const setting& row, const std::string& text, boost::json::value& value) {
    switch (row.member->accepts_none && text == "none" ? value_type::text : row.member->type) {
    case value_type::user:
        value = not_empty(text);
        break;
    case value_type::integer:
        value = parse_json(text);
        break;
    case value_type::count:
        value = parse_count(text);
        break;
    case value_type::number:
        value = parse_number(text);
        break;
    case value_type::size:
        value = parse_size(text);
        break;
    case value_type::time:
        value = parse_duration(text).count();
        break;
    case value_type::texts:
        (value.is_array() ? value.get_array() : value.emplace_array()).emplace_back(text);
        break;
    case value_type::text_map: {
        const auto [name, content] = split_assignment(text);
        value.emplace_object()[name] = content;
        break;
    }
    case value_type::mounts: {
        const auto colon = text.rfind(':');
        if (colon == std::string::npos || !text.substr(colon + 1).starts_with('/')) {
            throw std::invalid_argument{quote(text) + " is not DIR:PATH, with an absolute PATH and no options"};
        }
        (value.is_object() ? value.get_object() : value.emplace_object())[text.substr(colon + 1)] =
            text.substr(0, colon);
        break;
    }
    default:
        value = text;
    }
}

/// The headers come from a file, since they are often credentials.
void add_headers_from(const std::string& path, invocation& args) {
    auto headers = args.settings().network.api_headers;
    for (const auto& warning : read_header_file(read_secret(path), path, headers)) {
        print_message("warning: " + warning);
    }
    for (const auto& [name, value] : headers) {
        args.defaults.api_header(name, value);
    }
    args.runner_options.policy.guarded_files.emplace_back(path);
}

} // namespace

void add_setting_option(CLI::App& command, invocation& args, std::string_view name) {
    const auto& row = setting_named(name);
    const auto type = row.member->type;
    const auto option = (name == "env" ? "-e," : "") + row.option();
    const auto by_default = row.default_text();
    const auto help = std::string{row.help} + (row.member->accepts_none ? ", or none" : "") +
                      (type >= value_type::texts ? "; may be repeated" : "") +
                      (by_default.empty() ? "" : " (" + by_default + ')');
    if (type == value_type::flag) {
        command.add_flag_function(
            option, [&](std::int64_t count) { row.read(count > 0, row.name, args.defaults); }, help);
        return;
    }
    setter set = [&, value = boost::json::value()](const std::string& text) mutable {
        add_as_json(row, text, value);
        row.read(value, "the value", args.defaults);
    };
    if (name == "api_headers") {
        set = [&args](const std::string& path) { add_headers_from(path, args); };
    }
    add_option(command, option, std::string{row.value_name()}, help, std::move(set));
}

void add_setting_options(CLI::App& command, invocation& args) {
    for (const auto& row : all_settings()) {
        if (row.has_option()) {
            add_setting_option(command, args, row.name);
        }
    }
}

} // namespace cofferdam::cli
