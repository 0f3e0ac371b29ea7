#include "runner/request_parts.hpp"

#include "base/units.hpp"
#include "connection/file_protocol.hpp"
#include "request/setting.hpp"
#include "runner/validation.hpp"
#include "runner/warm_python.hpp"

namespace cofferdam::detail {
namespace {

using protocol::file_verb;

/// Runs the source that is on descriptor 3 as `python3 -c` would. It leaves no name behind, and no frame in a
/// traceback.
constexpr std::string_view python_from_descriptor = R"py(try:
    exec(compile(
        (lambda f: (f.read(), f.close())[0])(open(3, "rb")).decode(errors="surrogateescape"), "<string>", "exec"))
except BaseException:
    (lambda e: e.with_traceback(e.__traceback__.tb_next))(__import__("sys").exc_info()[1])
    raise)py";

bool fits_an_argument(std::string_view text) {
    return text.size() <= max_argument_bytes && text.find('\0') == std::string_view::npos;
}

/// Room for the largest file, and for its `file_entry` or an error message.
std::size_t file_answer_limit(const options& config) {
    return std::min(config.max_read_bytes, SIZE_MAX / 2) + (16UL << 10U);
}

/// The limits that commands and file operations share.
job_spec make_spec_with_limits(const request::settings& settings) {
    job_spec job;
    job.command.cwd = settings.cwd;
    job.command.user = settings.user;
    job.command.file_size_limit = settings.file_size.value_or(UINT64_MAX);
    job.command.disk_limit = settings.disk.value_or(UINT64_MAX);
    job.command.memory_limit = settings.memory.value_or(UINT64_MAX);
    job.timeout = settings.timeout;
    return job;
}

std::vector<std::string> operands_of(const protocol::file_request& file, const std::filesystem::path& host_path) {
    using std::to_string;
    switch (file.verb) {
    case file_verb::read:
        return {to_string(file.offset), to_string(file.length), to_string(file.limit)};
    case file_verb::write:
        if (file.sets_mode) {
            return {to_string(file.length), to_octal(file.mode)};
        }
        return {to_string(file.length)};
    case file_verb::edit:
        return {file.replace_all ? "all" : "once", to_string(file.length), to_string(file.limit)};
    case file_verb::remove:
        return {file.recursive ? "recursive" : "alone"};
    case file_verb::copy_in:
    case file_verb::copy_out:
        return {host_path.native()};
    default:
        return {};
    }
}

} // namespace

std::vector<std::string> to_variables(const std::map<std::string, std::string>& env) {
    std::vector<std::string> variables;
    for (const auto& [name, value] : env) {
        variables.emplace_back(name).append("=").append(value);
    }
    return variables;
}

job_spec make_command_spec(const request::command& command, const request::settings& settings) {
    auto job = make_spec_with_limits(settings);
    const auto* source = python_source_of(command);
    if (source != nullptr && !settings.interpreter.empty()) {
        job.command.argv = {"python3"};
        job.command.is_cell = true;
        job.command.display_limit = settings.display_limit;
        job.command.text_limit = settings.output_limit;
        job.script = *source;
    } else if (source != nullptr && !fits_an_argument(*source)) {
        job.command.argv = {"python3", "-c", std::string{python_from_descriptor}};
        job.command.argv.insert(job.command.argv.end(), command.argv.begin() + 3, command.argv.end());
        job.script = *source;
    } else {
        job.command.argv = command.argv;
        job.script = command.script;
    }
    job.command.unbuffered = !settings.tool.empty();
    job.command.warm_python = command.warm_python;
    if (command.warm_python) {
        job.command.python = make_python_setup(command, settings);
    }
    job.command.merge_output = settings.merge_output;
    job.command.stack = stack_limit_of(settings);
    if (settings.cpu_time) {
        job.command.cpu_limit_us = static_cast<std::uint64_t>(std::chrono::microseconds{*settings.cpu_time}.count());
    }
    job.command.env = to_variables(settings.env);
    if (settings.terminal) {
        job.command.terminal = {settings.terminal->first, settings.terminal->second};
    }
    job.input = settings.input ? std::string_view{*settings.input} : std::string_view{};
    job.command.input_size = settings.terminal ? 0 : job.input.size();
    job.streams_input = settings.streams_input;
    job.termination_grace = settings.termination_grace;
    job.output_limit = settings.output_limit;
    job.on_overflow = settings.on_overflow;
    job.max_guest_tail = std::min<std::uint64_t>(4UL << 20U, settings.memory.value_or(UINT64_MAX) / 64);
    return job;
}

std::string take_input(file_operation& file_op) {
    return std::move(file_op.content.insert(0, file_op.old_text));
}

protocol::file_request make_file_request(const file_operation& file_op, std::string_view input, const options& config) {
    using verb = file_operation::verb;
    const auto& path = file_op.path;
    switch (file_op.action) {
    case verb::read:
        return {.verb = file_verb::read,
                .path = path,
                .offset = file_op.offset,
                .length = file_op.length,
                .limit = config.max_read_bytes};
    case verb::write:
        return {.verb = file_verb::write,
                .path = path,
                .length = input.size(),
                .sets_mode = file_op.mode.has_value(),
                .mode = static_cast<std::uint32_t>(file_op.mode.value_or(std::filesystem::perms::none))};
    case verb::edit:
        return {.verb = file_verb::edit,
                .path = path,
                .length = file_op.old_text.size(),
                .limit = config.max_read_bytes,
                .replace_all = file_op.replace_all};
    case verb::stat:
        return {.verb = file_verb::stat, .path = path};
    case verb::list:
        return {.verb = file_verb::list, .path = path};
    case verb::remove:
        return {.verb = file_verb::remove, .path = path, .recursive = file_op.recursive};
    case verb::copy_in:
        return {.verb = file_verb::copy_in, .path = path};
    case verb::copy_out:
        break;
    }
    return {.verb = file_verb::copy_out, .path = path};
}

job_spec make_file_spec(protocol::file_request file, std::string_view input, const request::settings& settings,
                        const options& config) {
    auto job = make_spec_with_limits(settings);
    job.command.file = std::move(file);
    job.input = input;
    job.output_limit = file_answer_limit(config);
    job.on_overflow = overflow::stop;
    return job;
}

void describe_for_policy(request& req, const protocol::file_request& file, const std::filesystem::path& host_path,
                         const options& config) {
    auto& values = request_access::values_of(req.output_limit(file_answer_limit(config), overflow::stop));
    static_cast<request::command&>(values) = {std::nullopt, operands_of(file, host_path)};
    values.argv.insert(values.argv.begin(), {name_of(file.verb), file.path});
    values.files = {};
    values.termination_grace = {};
}

} // namespace cofferdam::detail
