// The table of settings. After a change to it, run scripts/generate.

#include "base/json.hpp"
#include "base/text.hpp"
#include "request/field_values.hpp"
#include "request/trust.hpp"
#include "request/typed_member.hpp"

#include <algorithm>

namespace cofferdam {
namespace {
namespace table {

using settings = request::settings;
using networking = request::networking;
using transfers = request::transfers;

isolation read_isolation(const boost::json::value& value, std::string_view name) {
    const auto* found = std::ranges::find(isolation_names, text_of(value));
    return found != isolation_names.end()
               ? static_cast<isolation>(found - isolation_names.begin())
               : throw std::invalid_argument{std::string{name} + " must be one of " + join(isolation_names)};
}

constexpr value_form text{value_type::text, &read_text};
constexpr value_form user{value_type::user, &read_text};
constexpr value_form host_path{value_type::host_folder, &read_text};
constexpr value_form isolation_mode{value_type::isolation, &read_isolation};
constexpr value_form flag{value_type::flag, &read_flag};
constexpr value_form integer{value_type::integer, &read_integer};
constexpr value_form count{value_type::count, &read_count};
constexpr value_form number{value_type::number, &read_positive_number};
constexpr value_form size{value_type::size, &read_size};
constexpr value_form time_limit{value_type::time, &read_time_limit};
constexpr value_form wait{value_type::time, &read_milliseconds};
constexpr value_form texts{value_type::texts, &read_texts};
constexpr value_form text_map{value_type::text_map, &read_text_map};
constexpr value_form mounts{value_type::mounts, &read_text_map};
constexpr value_form bytes{value_type::bytes, &read_bytes};
constexpr value_form files{value_type::files, &read_text_map};
constexpr value_form modes{value_type::modes, &read_mode_map};
constexpr value_form copies_in{value_type::copies_in, &read_copies};
constexpr value_form copies_out{value_type::copies_out, &read_copies};

template <auto IfTrue, auto IfFalse>
constexpr value_form<decltype(IfTrue)> flag_for{
    value_type::flag,
    [](const boost::json::value& value, std::string_view name) { return read_flag(value, name) ? IfTrue : IfFalse; }};

constexpr auto read_only = flag_for<access::read_only, access::read_write>;
constexpr auto stops = flag_for<overflow::stop, overflow::keep_ends>;

constexpr auto always = [](const settings& /*in*/) { return true; };
constexpr auto has_input = [](const settings& in) { return in.has_input(); };
constexpr auto has_files = [](const settings& in) { return in.files != transfers{}; };
constexpr auto has_network = [](const settings& in) { return in.network.any(); };
constexpr auto has_writable_root = [](const settings& in) { return in.has_writable_root(); };
constexpr auto has_noexec_scratch = [](const settings& in) { return !in.scratch_executable; };

// An approval is not bound to `label` or `deadline`, because a caller who tries again may have new ones. `workspace`
// stands for `stored_workspace`, and `workspace_root` can only refuse a request.
std::vector<setting> make_rows() {
    using enum setting_scope;
    // clang-format off
    return {
        {"tenant", container, written_as(&settings::tenant, text), trust::tenant,
         "The user or customer whom the run is for", {.placeholder = "ID"}},
        {"label", command, written_as(&settings::label, text), trust::any,
         "Your own name for the run, for the observer and the audit log", {.hashed = false, .audited_as = "label"}},
        {"tool", command, written_as(&settings::tool, text), trust::any,
         "The tool that a language model called", {.audited_as = "tool"}},
        {"intent", command, written_as(&settings::intent, text), trust::any,
         "What the command is meant to do", {.audited_as = "intent"}},
        {"workflow_state", command, written_as(&settings::workflow_state, text), trust::any,
         "The state of the application's workflow", {.audited_as = "workflow_state"}},
        {"approval_token", call, written_as(&settings::approval_token, text), trust::any,
         "A token that approves this request", {.hashed = false}},

        {"stdin", call, written_as(&settings::input, bytes), trust::any,
         "The whole of the command's input",
         {.setter = "input", .audited_as = "stdin", .audited_if = always, .effective = has_input}},
        {"env", command, written_as(&settings::env, text_map), trust::any,
         "Variables, on top of the image's. None comes from the host",
         {.audited_as = "env_names", .audited_if = always}},
        {"cwd", command, written_as(&settings::cwd, text), trust::any,
         "The working directory, which is the workspace by default", {.placeholder = "PATH", .audited_as = "cwd"}},
        {"preload", command, written_as(&settings::preload, texts), trust::any,
         "The modules that warm Python imports ahead", {.placeholder = "MODULE", .audited_as = "preload"}},
        {"shell", call, written_as(&settings::shell, text), trust::any,
         "The sandbox's persistent shell to run in", {.audited_as = "shell"}},
        {"interpreter", call, written_as(&settings::interpreter, text), trust::any,
         "The sandbox's persistent Python to run the source in", {.audited_as = "interpreter"}},
        {"terminal", call, written_as(&settings::terminal), trust::any,
         "The size of a pseudo-terminal for a background process"},

        {"files", call, written_as(&transfers::written, files), trust::any,
         "The files to write before the command",
         {.setter = "file", .audited_as = "files_written", .audited_if = has_files}},
        {"file_modes", call, written_as(&transfers::modes, modes), trust::any,
         "The permissions of those files", {.setter = "file"}},
        {"copy_in", call, written_as(&transfers::copied_in, copies_in), trust::never,
         "The host files to copy in before the command", {.audited_as = "copied_in", .audited_if = has_files}},
        {"collect", call, written_as(&transfers::collected, texts), trust::few_files,
         "The files to read into the result after the command",
         {.audited_as = "files_collected", .audited_if = has_files}},
        {"copy_out", call, written_as(&transfers::copied_out, copies_out), trust::never,
         "The files to copy to the host after the command", {.audited_as = "copied_out", .audited_if = has_files}},

        {"image", container, written_as(&settings::image, text), trust::same,
         "The container image", {.placeholder = "NAME", .audited_as = "image", .audited_if = always}},
        {"user", container, written_as(&settings::user, user), trust::same,
         "Whom commands run as, which may be root", {.audited_as = "user"}},
        {"as_built", container, written_as(&settings::as_built, flag), trust::as_built,
         "Uses the image's own user, home, variables and directory, on a writable root",
         {.audited_as = "as_built", .audited_if = always}},
        {"writable_root", container, written_as(&settings::writable_root, flag), trust::false_or_same,
         "Lets commands write to the root file system",
         {.audited_as = "writable_root", .audited_if = always, .effective = has_writable_root}},
        {"isolation", admission, written_as(&settings::isolation, isolation_mode), trust::isolation,
         "Whether the container serves later runs: fresh, clean or reuse"},

        {"workspace", container, written_as(&settings::workspace, host_path), trust::workspace,
         "The host folder that commands work in, in place of an empty one", {.audited_as = "workspace"}},
        {"stored_workspace", container, written_as(&settings::stored), trust::same,
         "The store that holds the tenant's workspace", {.hashed = false}},
        {"workspace_name", container, written_as(&settings::workspace_name, text), trust::workspace_name,
         "One of the tenant's stored workspaces, in place of its default one",
         {.placeholder = "NAME", .audited_as = "workspace_name"}},
        {"workspace_root", admission, written_as(&settings::workspace_root), trust::same,
         "A folder that the workspace must lie in", {.hashed = false}},
        {"read_only", container, written_as(&settings::workspace_access, read_only),
         trust::true_or_same, "Keeps commands from changing the workspace", {.setter = "workspace"}},
        {"workspace_mount", container, written_as(&settings::workspace_mount, text), trust::same,
         "The workspace's path in the container", {.placeholder = "PATH"}},
        {"mounts", container, written_as(&settings::mounts, mounts), trust::same,
         "Further host folders, which commands see read-only", {.setter = "mount", .audited_as = "mounts"}},

        {"timeout", command, written_as(&settings::timeout, time_limit), trust::any, "How long the command may run"},
        {"cpu_time", command, written_as(&settings::cpu_time, time_limit.or_none()), trust::at_most,
         "The CPU time of all the command's processes together"},
        {"deadline", command, written_as(&settings::deadline, time_limit.or_none()), trust::at_most,
         "The time from submission to the result, with every wait", {.hashed = false, .audited_as = "deadline_ms"}},
        {"grace", command, written_as(&settings::termination_grace, wait), trust::at_most,
         "The time between SIGTERM and SIGKILL", {.setter = "termination_grace"}},
        {"queue_timeout", admission, written_as(&settings::queue_timeout, wait), trust::at_most,
         "How long the run may wait for its turn, in place of the runner's limit"},
        {"priority", admission, written_as(&settings::priority, integer), trust::at_most,
         "The rank for the priority scheduler, with the highest first"},

        {"memory", container, written_as(&settings::memory, size.or_none()), trust::at_most,
         "The container's memory, with no swap"},
        {"cpus", container, written_as(&settings::cpus, number.or_none()), trust::at_most, "The container's CPUs"},
        {"pids", container, written_as(&settings::pids, count.or_none()), trust::at_most,
         "The container's processes and threads"},
        {"disk", container, written_as(&settings::disk, size.or_none()), trust::at_most,
         "What a run or sandbox may add to the host's disk"},
        {"file_size", container, written_as(&settings::file_size, size.or_none()), trust::at_most,
         "The largest file that a command may write"},
        {"stack_size", command, written_as(&settings::stack_size, size.or_none()), trust::at_most,
         "Each process's stack, in place of the engine's default"},
        {"scratch_size", container, written_as(&settings::scratch_size, size), trust::at_most,
         "The size of each in-memory folder"},
        {"scratch_noexec", container, written_as(&settings::scratch_executable, flag_for<false, true>),
         trust::true_or_same, "Forbids executing files in the in-memory folders",
         {.setter = "scratch_executable", .effective = has_noexec_scratch}},

        {"output_limit", command, written_as(&settings::output_limit, size), trust::at_most,
         "What a result keeps of each stream, half from each end"},
        {"stop_at_output_limit", command, written_as(&settings::on_overflow, stops),
         trust::true_or_same, "Kills a command that writes more", {.setter = "output_limit"}},
        {"merge_output", command, written_as(&settings::merge_output, flag), trust::any,
         "Sends stderr to stdout, in the order of writing"},
        {"display_limit", command, written_as(&settings::display_limit, size), trust::at_most,
         "What a result keeps of the values and pictures that a cell shows"},

        {"api_bridge", container, written_as(&networking::api_bridge, text.or_none()), trust::none_or_same,
         "An HTTP API that commands may call, with a token", {.placeholder = "URL", .audited_as = "api_bridge"}},
        {"api_method", container, written_as(&networking::api_methods, texts), trust::api_methods,
         "The only methods that the bridge forwards", {.placeholder = "METHOD"}},
        {"api_path", container, written_as(&networking::api_paths, texts), trust::api_paths,
         "The only paths at or below which the bridge forwards", {.placeholder = "PREFIX"}},
        {"api_headers", container, written_as(&networking::api_headers, text_map), trust::api_headers,
         "Headers that the bridge adds, which commands do not see", {.placeholder = "FILE", .setter = "api_header"}},
        {"allow_host", container, written_as(&networking::allowed_hosts, texts), trust::hosts,
         "The hosts, or *.DOMAIN, that commands may reach through a proxy",
         {.placeholder = "HOST[:PORT]", .audited_as = "allowed_hosts", .audited_if = has_network}},
        {"network", container, written_as(&networking::name, text.or_none()), trust::none_or_same,
         "A Docker bridge network to join", {.placeholder = "NAME", .audited_as = "network"}},
        {"token_audience", container, written_as(&networking::token_audience, text), trust::same,
         "The audience of the command's API token"},
        {"token_scope", container, written_as(&networking::token_scopes, texts), trust::scopes,
         "The scopes of that token", {.placeholder = "WORD"}},
    };
    // clang-format on
}

} // namespace table
} // namespace

std::span<const setting> all_settings() {
    static const auto rows = table::make_rows();
    return rows;
}

} // namespace cofferdam
