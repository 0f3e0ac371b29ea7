// The tools read_file, write_file and edit_file.

#include "base/encoding.hpp"
#include "engine/spec.hpp"
#include "tool/arguments.hpp"
#include "tool/excerpt.hpp"
#include "tool/notes.hpp"
#include "tool/tool_backend.hpp"

namespace cofferdam::tools {
namespace {

namespace json = boost::json;
using shared_backend = std::shared_ptr<tool_backend>;

/// The result is relative if the image runs as built, since only the guest knows the image's working directory.
std::filesystem::path working_directory(const tool_backend& backend) {
    const auto& settings = backend.template_request;
    return std::filesystem::path{settings.as_built ? "" : settings.workspace_mount} / settings.cwd;
}

std::string describe_working_directory(const tool_backend& backend) {
    const auto folder = working_directory(backend);
    return folder.is_absolute() ? (folder / "").parent_path().native() : "the folder that a new shell starts in";
}

/// The file that a call names.
struct file_argument {
    std::string path;
    /// Where a relative path has started, if the model's shell may be somewhere else by now.
    std::string relative_to = {};
};

file_argument read_path(const tool_backend& backend, const argument_reader& arguments) {
    auto path = arguments.text("path");
    if (path.empty()) {
        throw std::invalid_argument{"The property 'path' is empty. Give a file's path, such as 'src/main.py'."};
    }
    if (path.starts_with("~/")) {
        if (backend.template_request.as_built) {
            throw std::invalid_argument{
                "The property 'path' begins with '~'. Give the home folder's own path, which 'echo ~' prints."};
        }
        return {std::string{home_folder} + path.substr(1)};
    }
    if (!backend.config.persistent_shell || path.starts_with('/')) {
        return {std::move(path)};
    }
    return {(working_directory(backend) / path).native(), describe_working_directory(backend)};
}

/// Returns whether a file outlasts the call, judging only by the spelling of its path.
bool persists(const tool_backend& backend, const std::string& path) {
    const auto& template_request = backend.template_request;
    const auto absolute = (working_directory(backend) / path).lexically_normal();
    return backend.config.persistent_shell || ((template_request.workspace || template_request.stored) &&
                                               within(absolute.native(), template_request.workspace_mount));
}

/// Performs a file operation and returns the tool's answer. `success_fields` makes the answer for a success.
awaitable<answer> answer_file_call(shared_backend backend, request req, file_operation file_op, std::string relative_to,
                                   std::function<json::object(const file_report&)> success_fields) {
    const bool change_is_lost = file_op.action != file_operation::verb::read && !persists(*backend, file_op.path);
    const auto shell = req.values().shell;
    auto pending = backend->perform(std::move(req), std::move(file_op));
    auto done = co_await std::move(pending);
    answer response;
    if (done.error == errc::refused) {
        response = answer::error("Refused: " + done.report.error);
    } else if (done.error) {
        response = answer::error(done.run.error.empty() ? "The call was cancelled." : done.run.error + '.');
        if (!relative_to.empty() && done.error.category() == boost::system::generic_category()) {
            response.text += " A relative path starts at " + relative_to + ", and not at the shell's directory.";
        }
    } else if (change_is_lost) {
        response = answer::error("The change is lost: only files in a workspace last from one call to the next.");
    } else {
        response.structured = success_fields(done.report);
        if (!relative_to.empty()) {
            response.structured->emplace("relativeTo", relative_to);
        }
    }
    json::object notes;
    add_notes(response.structured ? *response.structured : notes, done.run);
    if (shell.starts_with(new_shell_prefix)) {
        (response.structured ? *response.structured : notes)["shellId"] = shell;
    }
    if (response.structured) {
        response = answer::of(*std::move(response.structured));
    } else if (!notes.empty()) {
        response.text += '\n' + answer::of(notes).text;
        response.structured = std::move(notes);
    }
    response.run = std::move(done.run);
    co_return response;
}

json::object file_tool_schema(const tool_backend& backend, json::object properties, json::array required) {
    const auto description = "Absolute, or relative to " + describe_working_directory(backend) +
                             (backend.config.persistent_shell ? ", wherever the shell is." : ".");
    json::object all{{"path", schema_property("string", description)}};
    all.insert(properties.begin(), properties.end());
    required.insert(required.begin(), "path");
    return backend.input_schema(std::move(all), std::move(required));
}

enum class file_effect { reads, replaces, edits };

/// Adds what MCP clients are told of a tool besides its arguments.
tool with_details(tool made, const tool_backend& backend, const char* title, file_effect effect, json::object answer) {
    answer["relativeTo"] = schema_property("string", "The folder at which the relative path has started.");
    answer["shellId"] = schema_property("string", "The shell_id that gives this shell again.");
    made.output_schema = answer_schema(std::move(answer));
    made.annotations = {{"title", title},
                        {"readOnlyHint", effect == file_effect::reads},
                        {"destructiveHint", effect != file_effect::reads},
                        {"idempotentHint", effect != file_effect::edits},
                        {"openWorldHint", false}};
    made.listed = effect == file_effect::reads || backend.keeps_files();
    return made;
}

json::object excerpt_of_file(const file_report& file, std::uint64_t offset, std::size_t length, std::size_t budget) {
    const auto part = head_within(file.data, length, budget);
    const auto repaired = repair_utf8(part);
    json::object fields{{"content", repaired ? *repaired : part}, {"size", file.info.size}};
    if (part.size() < file.data.size()) {
        fields["nextOffset"] = offset + part.size();
    }
    if (repaired) {
        fields["notUtf8"] = true;
    }
    return fields;
}

tool make_read_file(const shared_backend& backend) {
    auto implementation = [backend](const json::object& properties, context call) {
        const auto arguments = backend->read(properties, {"path", "offset", "length"});
        const auto budget = backend->config.budget;
        const auto offset = arguments.count("offset").value_or(0);
        // Four bytes hold any character, so each call makes progress.
        const auto length = std::clamp<std::size_t>(arguments.count("length").value_or(budget), 4, budget);
        const auto [path, relative_to] = read_path(*backend, arguments);
        file_operation file_op{file_operation::verb::read, path};
        file_op.offset = offset;
        // The extra byte shows whether there is more.
        file_op.length = length + 1;
        return answer_file_call(backend, backend->request_for("read_file", std::move(call), arguments),
                                std::move(file_op), relative_to,
                                [=](const file_report& file) { return excerpt_of_file(file, offset, length, budget); });
    };
    tool made{"read_file",
              "Reads a text file in the sandbox. If the answer has a nextOffset, there is more: call again with that "
              "offset.",
              file_tool_schema(*backend,
                               {{"offset", schema_property("integer", "The first byte to read, counted from 0.")},
                                {"length", schema_property("integer", "At most this many bytes; 4 or more.")}},
                               {}),
              std::move(implementation)};
    return with_details(std::move(made), *backend, "Read a file", file_effect::reads,
                        {{"content", schema_property("string", "The text from the offset on.")},
                         {"size", schema_property("integer", "The whole file's size in bytes.")},
                         {"nextOffset", schema_property("integer", "Where the rest begins, if there is more.")},
                         {"notUtf8", schema_property("boolean", "Whether bytes were replaced to make the text.")}});
}

tool make_write_file(const shared_backend& backend) {
    auto implementation = [backend](const json::object& properties, context call) {
        const auto arguments = backend->read(properties, {"path", "content"});
        const auto [path, relative_to] = read_path(*backend, arguments);
        file_operation file_op{file_operation::verb::write, path};
        file_op.content = arguments.text("content");
        const json::object fields{{"bytesWritten", file_op.content.size()}, {"path", file_op.path}};
        return answer_file_call(backend, backend->request_for("write_file", std::move(call), arguments),
                                std::move(file_op), relative_to,
                                [fields](const file_report&) { return json::object(fields); });
    };
    tool made{
        "write_file", "Writes a whole file in the sandbox, in place of any that is there. Missing folders are made.",
        file_tool_schema(*backend, {{"content", schema_property("string", "All of the file's text.")}}, {"content"}),
        std::move(implementation)};
    return with_details(std::move(made), *backend, "Write a file", file_effect::replaces,
                        {{"bytesWritten", schema_property("integer", "The file's new size.")},
                         {"path", schema_property("string", "The file.")}});
}

tool make_edit_file(const shared_backend& backend) {
    auto implementation = [backend](const json::object& properties, context call) {
        const auto arguments = backend->read(properties, {"path", "old_string", "new_string", "replace_all"});
        const auto [path, relative_to] = read_path(*backend, arguments);
        file_operation file_op{file_operation::verb::edit, path};
        file_op.old_text = arguments.text("old_string");
        if (file_op.old_text.empty()) {
            throw std::invalid_argument{"The property 'old_string' is empty. To make a file, call write_file."};
        }
        file_op.content = arguments.text("new_string");
        file_op.replace_all = arguments.flag("replace_all");
        return answer_file_call(backend, backend->request_for("edit_file", std::move(call), arguments),
                                std::move(file_op), relative_to, [](const file_report& file) {
                                    return json::object{
                                        {"replacements", std::strtoull(file.data.c_str(), nullptr, 10)}};
                                });
    };
    tool made{"edit_file",
              "Replaces text in a file in the sandbox. old_string must match exactly, and only once unless replace_all "
              "is true; otherwise nothing changes. A file's CRLF line ends are kept, and need not be given.",
              file_tool_schema(
                  *backend,
                  {{"old_string", schema_property("string", "The text to replace, with its white space.")},
                   {"new_string", schema_property("string", "What takes its place.")},
                   {"replace_all", schema_property("boolean", "Replace each place where it is. Default: false.")}},
                  {"old_string", "new_string"}),
              std::move(implementation)};
    return with_details(std::move(made), *backend, "Edit a file", file_effect::edits,
                        {{"replacements", schema_property("integer", "How many places were changed.")}});
}

} // namespace

std::vector<tool> make_file_tools(const shared_backend& backend) {
    return {make_read_file(backend), make_write_file(backend), make_edit_file(backend)};
}

} // namespace cofferdam::tools
