#include "rpc/request_fields.hpp"

#include "base/json.hpp"
#include "rpc/field_values.hpp"
#include "rpc/trust.hpp"

#include <algorithm>
#include <cmath>

namespace cofferdam::rpc {
namespace {

template <class Value>
auto& setting_at(auto& settings, Value request::settings::* setting) {
    return settings.*setting;
}

template <class Value>
auto& setting_at(auto& settings, Value request::networking::* setting) {
    return settings.network.*setting;
}

template <class Value>
auto& setting_at(auto& settings, Value request::transfers::* setting) {
    return settings.files.*setting;
}

void store_setting(auto& setting, auto value) {
    setting = std::move(value);
}

/// An object's entries are added to those that the setting has. Any other value replaces the setting.
void store_setting(std::map<std::string, std::string>& setting, std::map<std::string, std::string> entries) {
    entries.merge(setting);
    setting = std::move(entries);
}

template <class From, class To>
void store_setting(std::vector<std::pair<From, To>>& setting, std::vector<std::pair<std::string, std::string>> copies) {
    setting.assign(std::move_iterator{copies.begin()}, std::move_iterator{copies.end()});
}

/// Describes a field that `read` turns into the value of one setting. `rule` is one of those in trust.hpp.
template <class Setting, class Read, class Rule>
request_field make_field(std::string_view name, request_field::scope applies_to, Setting setting, Read read,
                         Rule rule) {
    using settings = request::settings;
    const auto compare_with = [setting](auto compare) -> request_field::comparison {
        if constexpr (std::is_same_v<decltype(compare), bool (*)(const settings&, const settings&)>) {
            return compare;
        } else {
            return [=](const settings& a, const settings& b) {
                return compare(setting_at(a, setting), setting_at(b, setting));
            };
        }
    };
    const auto store = [=](const boost::json::value& value, settings& target) {
        store_setting(setting_at(target, setting), read(value, name));
    };
    return {name, applies_to, store, compare_with(rule), compare_with(same_value)};
}

/// Returns `field`, changed to call `action` after it has stored its value.
request_field followed_by(request_field field, void (*action)(request::settings&)) {
    field.read = [read = std::move(field.read), action](const boost::json::value& value, request::settings& settings) {
        read(value, settings);
        action(settings);
    };
    return field;
}

/// Returns `field`, changed to record in `flag` that it was set. In a sandbox, that keeps it from being inherited.
request_field recorded_in(bool request::given_settings::* flag, request_field field) {
    field.read = [read = std::move(field.read), flag](const boost::json::value& value, request::settings& settings) {
        read(value, settings);
        settings.given.*flag = true;
    };
    return field;
}

/// Returns a reader that also accepts "none".
template <class Value>
auto none_or(Value (*read)(const boost::json::value&, std::string_view)) {
    return [read](const boost::json::value& value, std::string_view name) {
        return value == "none" ? std::nullopt : std::optional{read(value, name)};
    };
}

/// Returns a reader of a flag that chooses between two values.
template <class Value>
auto flag_for(Value if_true, Value if_false) {
    return [=](const boost::json::value& value, std::string_view name) {
        return read_flag(value, name) ? if_true : if_false;
    };
}

isolation read_isolation(const boost::json::value& value, std::string_view name) {
    std::string choices;
    for (const auto& [mode_name, mode] : isolation_names()) {
        if (value.is_string() && value.get_string() == mode_name) {
            return mode;
        }
        choices += (choices.empty() ? "\"" : " or \"") + mode_name + '"';
    }
    throw std::invalid_argument{std::string{name} + " must be " + choices};
}

std::map<std::string, std::filesystem::path> read_mounts(const boost::json::value& value, std::string_view name) {
    const auto texts = read_text_map(value, name);
    return {texts.begin(), texts.end()};
}

/// Takes any number, rounded up. The library checks its range.
std::chrono::milliseconds read_timeout(const boost::json::value& value, std::string_view name) {
    if (!value.is_number()) {
        throw std::invalid_argument{std::string{name} + " must be a number"};
    }
    return std::chrono::milliseconds{
        static_cast<std::int64_t>(std::ceil(std::clamp(value.to_number<double>(), -1e18, 1e18)))};
}

/// Describes a form of Python source, which stands for an `argv`.
request_field python_field(std::string_view name, std::string (*read)(const boost::json::value&, std::string_view)) {
    auto field = make_field(name, request_field::scope::job, &request::settings::argv, read_texts, any_value);
    field.read = [=](const boost::json::value& value, request::settings& settings) {
        settings.set_python(read(value, name));
    };
    return field;
}

/// Describes `api_bridge`. The headers for one API are often its credentials, so another API never inherits them.
request_field api_bridge_field() {
    auto field = make_field("api_bridge", request_field::scope::container, &request::networking::api_bridge,
                            none_or(read_text), same_or_none);
    field.read = [read = std::move(field.read)](const boost::json::value& value, request::settings& settings) {
        auto& network = settings.network;
        const auto previous = network.api_bridge;
        read(value, settings);
        if (network.api_bridge != previous) {
            network.api_headers.clear();
        }
        if (!network.api_bridge) {
            network.api_methods.clear();
            network.api_paths.clear();
        }
    };
    return field;
}

/// Describes `writable_root`, which `as_built` implies.
request_field writable_root_field() {
    auto field = make_field("writable_root", request_field::scope::container, &request::settings::writable_root,
                            read_flag, within_writable_root);
    field.equal = [](const request::settings& a, const request::settings& b) {
        return a.has_writable_root() == b.has_writable_root();
    };
    return followed_by(std::move(field), [](request::settings& settings) {
        if (settings.as_built && !settings.writable_root) {
            throw std::invalid_argument{"writable_root cannot be false with as_built, which makes the root writable"};
        }
    });
}

/// Names every setting, so that a new one does not compile until it is listed here. Give it a row in `make_fields`.
/// Only `streams_input`, `stored`, `terminal`, `workspace_root`, `timeout_given` and `given` have none, since they
/// follow from other fields or from how the request is run.
[[maybe_unused]] void name_every_setting(const request::settings& settings) {
    [[maybe_unused]] const auto& [script, argv, input, streams_input, env, cwd, workspace, stored, workspace_access,
                                  workspace_mount, image, isolation, tenant, tool, intent, workflow_state,
                                  approval_token, priority, timeout, termination_grace, queue_timeout, memory, cpus,
                                  pids, file_size, scratch_size, scratch_executable, output_limit, on_overflow, network,
                                  files, shell, terminal, timeout_given, user, writable_root, as_built, warm_python,
                                  preload, given, cpu_time, stack_size, deadline, label, mounts, merge_output, disk,
                                  workspace_root] = settings;
    [[maybe_unused]] const auto& [copied_in, written, collected, copied_out, modes] = files;
    [[maybe_unused]] const auto& [bridge, methods, paths, headers, hosts, name, audience, scopes] = network;
}

std::vector<request_field> make_fields() {
    using enum request_field::scope;
    using settings = request::settings;
    using networking = request::networking;
    using transfers = request::transfers;
    using given = request::given_settings;
    return {
        make_field("script", job, &settings::script, read_text, any_value),
        make_field("argv", job, &settings::argv, read_texts, any_value),
        python_field("python", read_text),
        python_field("python_base64", read_base64),
        make_field("preload", job, &settings::preload, read_texts, any_value),
        make_field("stdin", job, &settings::input, read_text, any_value),
        make_field("stdin_base64", job, &settings::input, read_base64, any_value),
        make_field("env", job, &settings::env, read_text_map, any_value),
        make_field("cwd", job, &settings::cwd, read_text, any_value),
        make_field("shell", job, &settings::shell, read_text, any_value),
        make_field("isolation", job, &settings::isolation, read_isolation, within_isolation),
        make_field("tool", job, &settings::tool, read_text, any_value),
        make_field("label", job, &settings::label, read_text, any_value),
        make_field("intent", job, &settings::intent, read_text, any_value),
        make_field("workflow_state", job, &settings::workflow_state, read_text, any_value),
        make_field("approval_token", job, &settings::approval_token, read_text, any_value),

        // These three also open a sandbox. Each command passes them on, and the library compares them with the
        // sandbox's.
        make_field("tenant", job, &settings::tenant, read_text, within_tenant),
        followed_by(make_field("workspace", job, &settings::workspace, read_text, within_workspace),
                    [](settings& target) { target.stored = nullptr; }),
        make_field("user", job, &settings::user, read_text, same_value),

        followed_by(make_field("timeout_ms", job, &settings::timeout, read_timeout, any_value),
                    [](settings& target) { target.timeout_given = true; }),
        recorded_in(&given::termination_grace,
                    make_field("grace_ms", job, &settings::termination_grace, read_milliseconds, at_most)),
        recorded_in(&given::cpu_time,
                    make_field("cpu_time_ms", job, &settings::cpu_time, none_or(read_timeout), within_limit)),
        recorded_in(&given::deadline,
                    make_field("deadline_ms", job, &settings::deadline, none_or(read_timeout), within_limit)),
        recorded_in(&given::stack_size, make_field("stack_size", job, &settings::stack_size, read_size, within_limit)),
        make_field("queue_timeout_ms", job, &settings::queue_timeout, read_milliseconds, within_limit),
        make_field("priority", job, &settings::priority, read_integer, at_most),
        recorded_in(&given::output_limit, make_field("output_limit", job, &settings::output_limit, read_size, at_most)),
        recorded_in(&given::on_overflow,
                    make_field("stop_at_output_limit", job, &settings::on_overflow,
                               flag_for(overflow::stop, overflow::keep_ends), same_or<overflow::stop>)),
        recorded_in(&given::merge_output,
                    make_field("merge_output", job, &settings::merge_output, read_flag, any_value)),

        make_field("files", job, &transfers::written, read_text_map, any_value),
        make_field("files_base64", job, &transfers::written, read_base64_map, any_value),
        make_field("file_modes", job, &transfers::modes, read_mode_map, any_value),
        make_field("collect", job, &transfers::collected, read_texts, few_collected),
        make_field("copy_in", job, &transfers::copied_in, read_copies, same_value),
        make_field("copy_out", job, &transfers::copied_out, read_copies, same_value),

        recorded_in(&given::image, make_field("image", container, &settings::image, read_text, same_value)),
        recorded_in(&given::as_built,
                    make_field("as_built", container, &settings::as_built, read_flag, within_as_built)),
        recorded_in(&given::writable_root, writable_root_field()),
        recorded_in(&given::workspace_access,
                    make_field("read_only", container, &settings::workspace_access,
                               flag_for(access::read_only, access::read_write), same_or<access::read_only>)),
        recorded_in(&given::workspace_mount,
                    make_field("workspace_mount", container, &settings::workspace_mount, read_text, same_value)),
        make_field("mounts", container, &settings::mounts, read_mounts, same_value),

        recorded_in(&given::memory,
                    make_field("memory", container, &settings::memory, none_or(read_size), within_limit)),
        recorded_in(&given::cpus,
                    make_field("cpus", container, &settings::cpus, none_or(read_positive_number), within_limit)),
        recorded_in(&given::pids, make_field("pids", container, &settings::pids, none_or(read_count), within_limit)),
        recorded_in(&given::file_size,
                    make_field("file_size", container, &settings::file_size, none_or(read_size), within_limit)),
        recorded_in(&given::disk, make_field("disk", container, &settings::disk, none_or(read_size), within_limit)),
        recorded_in(&given::scratch_size,
                    make_field("scratch_size", container, &settings::scratch_size, read_size, at_most)),
        recorded_in(&given::scratch_executable, make_field("scratch_noexec", container, &settings::scratch_executable,
                                                           flag_for(false, true), same_or<false>)),

        api_bridge_field(),
        make_field("api_method", container, &networking::api_methods, read_texts, within_api_methods),
        make_field("api_path", container, &networking::api_paths, read_texts, within_api_paths),
        make_field("api_headers", container, &networking::api_headers, read_text_map, within_api_headers),
        make_field("allow_host", container, &networking::allowed_hosts, read_texts, within_hosts),
        make_field("network", container, &networking::name, none_or(read_text), same_or_none),
        make_field("token_audience", container, &networking::token_audience, read_text, same_value),
        make_field("token_scope", container, &networking::token_scopes, read_texts, within_scopes),
    };
}

} // namespace

std::span<const request_field> request_fields() {
    static const auto fields = make_fields();
    return fields;
}

const std::map<std::string, isolation>& isolation_names() {
    static const std::map<std::string, isolation> names{
        {"fresh", isolation::fresh}, {"reuse", isolation::reuse}, {"clean", isolation::clean}};
    return names;
}

} // namespace cofferdam::rpc
