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
        {.name = "tenant", .scope = container, .member = written_as(&settings::tenant, text), .trust = trust::tenant,
         .help = "The user or customer whom the run is for", .placeholder = "ID"},
        {.name = "label", .scope = command, .member = written_as(&settings::label, text), .trust = trust::any,
         .help = "Your own name for the run, for the observer and the audit log", .hashed = false,
         .audited_as = "label"},
        {.name = "tool", .scope = command, .member = written_as(&settings::tool, text), .trust = trust::any,
         .help = "The tool that a language model called", .audited_as = "tool"},
        {.name = "intent", .scope = command, .member = written_as(&settings::intent, text), .trust = trust::any,
         .help = "What the command is meant to do", .audited_as = "intent"},
        {.name = "workflow_state", .scope = command, .member = written_as(&settings::workflow_state, text),
         .trust = trust::any,
         .help = "The state of the application's workflow", .audited_as = "workflow_state"},
        {.name = "approval_token", .scope = call, .member = written_as(&settings::approval_token, text),
         .trust = trust::any,
         .help = "A token that approves this request", .hashed = false},

        {.name = "stdin", .scope = call, .member = written_as(&settings::input, bytes), .trust = trust::any,
         .help = "The whole of the command's input", .setter = "input", .audited_as = "stdin", .audited_if = always,
         .effective = has_input},
        {.name = "env", .scope = command, .member = written_as(&settings::env, text_map), .trust = trust::any,
         .help = "Variables, on top of the image's. None comes from the host", .audited_as = "env_names",
         .audited_if = always},
        {.name = "cwd", .scope = command, .member = written_as(&settings::cwd, text), .trust = trust::any,
         .help = "The working directory, which is the workspace by default", .placeholder = "PATH",
         .audited_as = "cwd"},
        {.name = "preload", .scope = command, .member = written_as(&settings::preload, texts), .trust = trust::any,
         .help = "The modules that warm Python imports ahead", .placeholder = "MODULE", .audited_as = "preload"},
        {.name = "shell", .scope = call, .member = written_as(&settings::shell, text), .trust = trust::any,
         .help = "The sandbox's persistent shell to run in", .audited_as = "shell"},
        {.name = "terminal", .scope = call, .member = written_as(&settings::terminal), .trust = trust::any,
         .help = "The size of a pseudo-terminal for a background process"},

        {.name = "files", .scope = call, .member = written_as(&transfers::written, files), .trust = trust::any,
         .help = "The files to write before the command", .setter = "file", .audited_as = "files_written",
         .audited_if = has_files},
        {.name = "file_modes", .scope = call, .member = written_as(&transfers::modes, modes), .trust = trust::any,
         .help = "The permissions of those files", .setter = "file"},
        {.name = "copy_in", .scope = call, .member = written_as(&transfers::copied_in, copies_in), .trust = trust::never,
         .help = "The host files to copy in before the command", .audited_as = "copied_in", .audited_if = has_files},
        {.name = "collect", .scope = call, .member = written_as(&transfers::collected, texts),
         .trust = trust::few_files,
         .help = "The files to read into the result after the command", .audited_as = "files_collected",
         .audited_if = has_files},
        {.name = "copy_out", .scope = call, .member = written_as(&transfers::copied_out, copies_out),
         .trust = trust::never,
         .help = "The files to copy to the host after the command", .audited_as = "copied_out",
         .audited_if = has_files},

        {.name = "image", .scope = container, .member = written_as(&settings::image, text), .trust = trust::same,
         .help = "The container image", .placeholder = "NAME", .audited_as = "image", .audited_if = always},
        {.name = "user", .scope = container, .member = written_as(&settings::user, user), .trust = trust::same,
         .help = "Whom commands run as, which may be root", .audited_as = "user"},
        {.name = "as_built", .scope = container, .member = written_as(&settings::as_built, flag),
         .trust = trust::as_built,
         .help = "Uses the image's own user, home, variables and directory, on a writable root",
         .audited_as = "as_built", .audited_if = always},
        {.name = "writable_root", .scope = container, .member = written_as(&settings::writable_root, flag),
         .trust = trust::false_or_same,
         .help = "Lets commands write to the root file system", .audited_as = "writable_root", .audited_if = always,
         .effective = has_writable_root},
        {.name = "isolation", .scope = admission, .member = written_as(&settings::isolation, isolation_mode),
         .trust = trust::isolation,
         .help = "Whether the container serves later runs: fresh, clean or reuse"},

        {.name = "workspace", .scope = container, .member = written_as(&settings::workspace, host_path),
         .trust = trust::workspace,
         .help = "The host folder that commands work in, in place of an empty one", .audited_as = "workspace"},
        {.name = "stored_workspace", .scope = container, .member = written_as(&settings::stored), .trust = trust::same,
         .help = "The store that holds the tenant's workspace", .hashed = false},
        {.name = "workspace_root", .scope = admission, .member = written_as(&settings::workspace_root),
         .trust = trust::same,
         .help = "A folder that the workspace must lie in", .hashed = false},
        {.name = "read_only", .scope = container,
         .member = written_as(&settings::workspace_access, flag_for<access::read_only, access::read_write>),
         .trust = trust::true_or_same,
         .help = "Keeps commands from changing the workspace", .setter = "workspace"},
        {.name = "workspace_mount", .scope = container, .member = written_as(&settings::workspace_mount, text),
         .trust = trust::same,
         .help = "The workspace's path in the container", .placeholder = "PATH"},
        {.name = "mounts", .scope = container, .member = written_as(&settings::mounts, mounts), .trust = trust::same,
         .help = "Further host folders, which commands see read-only", .setter = "mount", .audited_as = "mounts"},

        {.name = "timeout", .scope = command, .member = written_as(&settings::timeout, time_limit), .trust = trust::any,
         .help = "How long the command may run"},
        {.name = "cpu_time", .scope = command, .member = written_as(&settings::cpu_time, time_limit.or_none()),
         .trust = trust::at_most,
         .help = "The CPU time of all the command's processes together"},
        {.name = "deadline", .scope = command, .member = written_as(&settings::deadline, time_limit.or_none()),
         .trust = trust::at_most,
         .help = "The time from submission to the result, with every wait", .hashed = false,
         .audited_as = "deadline_ms"},
        {.name = "grace", .scope = command, .member = written_as(&settings::termination_grace, wait),
         .trust = trust::at_most,
         .help = "The time between SIGTERM and SIGKILL", .setter = "termination_grace"},
        {.name = "queue_timeout", .scope = admission, .member = written_as(&settings::queue_timeout, wait),
         .trust = trust::at_most,
         .help = "How long the run may wait for its turn, in place of the runner's limit"},
        {.name = "priority", .scope = admission, .member = written_as(&settings::priority, integer),
         .trust = trust::at_most,
         .help = "The rank for the priority scheduler, with the highest first"},

        {.name = "memory", .scope = container, .member = written_as(&settings::memory, size.or_none()),
         .trust = trust::at_most,
         .help = "The container's memory, with no swap"},
        {.name = "cpus", .scope = container, .member = written_as(&settings::cpus, number.or_none()),
         .trust = trust::at_most,
         .help = "The container's CPUs"},
        {.name = "pids", .scope = container, .member = written_as(&settings::pids, count.or_none()),
         .trust = trust::at_most,
         .help = "The container's processes and threads"},
        {.name = "disk", .scope = container, .member = written_as(&settings::disk, size.or_none()),
         .trust = trust::at_most,
         .help = "What a run or sandbox may add to the host's disk"},
        {.name = "file_size", .scope = container, .member = written_as(&settings::file_size, size.or_none()),
         .trust = trust::at_most,
         .help = "The largest file that a command may write"},
        {.name = "stack_size", .scope = command, .member = written_as(&settings::stack_size, size.or_none()),
         .trust = trust::at_most,
         .help = "Each process's stack, in place of the engine's default"},
        {.name = "scratch_size", .scope = container, .member = written_as(&settings::scratch_size, size),
         .trust = trust::at_most,
         .help = "The size of each in-memory folder"},
        {.name = "scratch_noexec", .scope = container,
         .member = written_as(&settings::scratch_executable, flag_for<false, true>), .trust = trust::true_or_same,
         .help = "Forbids executing files in the in-memory folders", .setter = "scratch_executable",
         .effective = has_noexec_scratch},

        {.name = "output_limit", .scope = command, .member = written_as(&settings::output_limit, size),
         .trust = trust::at_most,
         .help = "What a result keeps of each stream, half from each end"},
        {.name = "stop_at_output_limit", .scope = command,
         .member = written_as(&settings::on_overflow, flag_for<overflow::stop, overflow::keep_ends>),
         .trust = trust::true_or_same,
         .help = "Kills a command that writes more", .setter = "output_limit"},
        {.name = "merge_output", .scope = command, .member = written_as(&settings::merge_output, flag),
         .trust = trust::any,
         .help = "Sends stderr to stdout, in the order of writing"},

        {.name = "api_bridge", .scope = container, .member = written_as(&networking::api_bridge, text.or_none()),
         .trust = trust::none_or_same,
         .help = "An HTTP API that commands may call, with a token", .placeholder = "URL", .audited_as = "api_bridge"},
        {.name = "api_method", .scope = container, .member = written_as(&networking::api_methods, texts),
         .trust = trust::api_methods,
         .help = "The only methods that the bridge forwards", .placeholder = "METHOD"},
        {.name = "api_path", .scope = container, .member = written_as(&networking::api_paths, texts),
         .trust = trust::api_paths,
         .help = "The only paths at or below which the bridge forwards", .placeholder = "PREFIX"},
        {.name = "api_headers", .scope = container, .member = written_as(&networking::api_headers, text_map),
         .trust = trust::api_headers,
         .help = "Headers that the bridge adds, which commands do not see", .placeholder = "FILE",
         .setter = "api_header"},
        {.name = "allow_host", .scope = container, .member = written_as(&networking::allowed_hosts, texts),
         .trust = trust::hosts,
         .help = "The hosts, or *.DOMAIN, that commands may reach through a proxy", .placeholder = "HOST[:PORT]",
         .audited_as = "allowed_hosts", .audited_if = has_network},
        {.name = "network", .scope = container, .member = written_as(&networking::name, text.or_none()),
         .trust = trust::none_or_same,
         .help = "A Docker bridge network to join", .placeholder = "NAME", .audited_as = "network"},
        {.name = "token_audience", .scope = container, .member = written_as(&networking::token_audience, text),
         .trust = trust::same,
         .help = "The audience of the command's API token"},
        {.name = "token_scope", .scope = container, .member = written_as(&networking::token_scopes, texts),
         .trust = trust::scopes,
         .help = "The scopes of that token", .placeholder = "WORD"},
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
