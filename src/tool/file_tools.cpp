// The tools read_file, write_file and edit_file.

#include "base/encoding.hpp"
#include "engine/spec.hpp"
#include "tool/arguments.hpp"
#include "tool/excerpt.hpp"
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

std::string path_argument(const tool_backend& backend, const argument_reader& arguments) {
    auto path = arguments.text("path");
    if (path.empty()) {
        throw std::invalid_argument{"The property 'path' is empty. Give a file's path, such as 'src/main.py'."};
    }
    if (path.starts_with("~/")) {
        if (backend.template_request.as_built) {
            throw std::invalid_argument{
                "The property 'path' begins with '~'. Give the home folder's own path, which 'echo ~' prints."};
        }
        return std::string{home_folder} + path.substr(1);
    }
    // An absolute path in the answer shows a model that has moved its shell which file was meant.
    return backend.config.persistent_shell ? (working_directory(backend) / path).native() : path;
}

/// Returns whether a file outlasts the call, judging only by the spelling of its path.
bool persists(const tool_backend& backend, const std::string& path) {
    const auto& template_request = backend.template_request;
    const auto absolute = (working_directory(backend) / path).lexically_normal();
    return backend.config.persistent_shell || ((template_request.workspace || template_request.stored) &&
                                               within(absolute.native(), template_request.workspace_mount));
}

/// Performs a file operation and returns the tool's answer. `success_fields` makes the answer for a success.
awaitable<answer> answer_file_call(shared_backend backend, request::settings settings, file_operation file_op,
                                   std::function<json::object(const file_report&)> success_fields) {
    const bool change_is_lost = file_op.action != file_operation::verb::read && !persists(*backend, file_op.path);
    auto pending = backend->perform(std::move(settings), std::move(file_op));
    auto done = co_await std::move(pending);
    answer response;
    if (done.error == errc::refused) {
        response = answer::error("Refused: " + done.report.error);
    } else if (done.error) {
        response = answer::error(done.run.error.empty() ? "The call was cancelled." : done.run.error + '.');
    } else if (change_is_lost) {
        response = answer::error("The change is lost: only files in a workspace last from one call to the next.");
    } else {
        response.structured = success_fields(done.report);
    }
    json::object notes;
    add_notes(response.structured ? *response.structured : notes, done.run);
    if (response.structured) {
        response = answer::of(*std::move(response.structured));
    } else if (!notes.empty()) {
        response.text += '\n' + answer::of(notes).text;
        response.structured = std::move(notes);
    }
    response.run = std::move(done.run);
    co_return response;
}

json::object schema_property(const char* type, const char* description) {
    return {{"type", type}, {"description", description}};
}

json::object file_tool_schema(const tool_backend& backend, json::object properties, json::array required) {
    const auto folder = working_directory(backend);
    const auto description = "Absolute, or relative to " +
                             (folder.is_absolute() ? folder.native() : "the folder that a new shell starts in");
    json::object all{{"path", schema_property("string", description.c_str())}};
    all.insert(properties.begin(), properties.end());
    required.insert(required.begin(), "path");
    return {{"type", "object"},
            {"properties", std::move(all)},
            {"required", std::move(required)},
            {"additionalProperties", false}};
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
        const argument_reader arguments{properties, {"path", "offset", "length"}};
        const auto budget = backend->config.budget;
        const auto offset = arguments.count("offset").value_or(0);
        // Four bytes hold any character, so each call makes progress.
        const auto length = std::clamp<std::size_t>(arguments.count("length").value_or(budget), 4, budget);
        file_operation file_op{file_operation::verb::read, path_argument(*backend, arguments)};
        file_op.offset = offset;
        // The extra byte shows whether there is more.
        file_op.length = length + 1;
        return answer_file_call(backend, backend->settings_for("read_file", std::move(call)), std::move(file_op),
                                [=](const file_report& file) { return excerpt_of_file(file, offset, length, budget); });
    };
    return {"read_file",
            "Reads a text file in the sandbox. If the answer has a nextOffset, there is more: call again with that "
            "offset.",
            file_tool_schema(*backend,
                             {{"offset", schema_property("integer", "The first byte to read, counted from 0.")},
                              {"length", schema_property("integer", "At most this many bytes; 4 or more.")}},
                             {}),
            std::move(implementation)};
}

tool make_write_file(const shared_backend& backend) {
    auto implementation = [backend](const json::object& properties, context call) {
        const argument_reader arguments{properties, {"path", "content"}};
        file_operation file_op{file_operation::verb::write, path_argument(*backend, arguments)};
        file_op.content = arguments.text("content");
        const json::object fields{{"bytesWritten", file_op.content.size()}, {"path", file_op.path}};
        return answer_file_call(backend, backend->settings_for("write_file", std::move(call)), std::move(file_op),
                                [fields](const file_report&) { return json::object(fields); });
    };
    return {
        "write_file", "Writes a whole file in the sandbox, in place of any that is there. Missing folders are made.",
        file_tool_schema(*backend, {{"content", schema_property("string", "All of the file's text.")}}, {"content"}),
        std::move(implementation)};
}

tool make_edit_file(const shared_backend& backend) {
    auto implementation = [backend](const json::object& properties, context call) {
        const argument_reader arguments{properties, {"path", "old_string", "new_string", "replace_all"}};
        file_operation file_op{file_operation::verb::edit, path_argument(*backend, arguments)};
        file_op.old_text = arguments.text("old_string");
        if (file_op.old_text.empty()) {
            throw std::invalid_argument{"The property 'old_string' is empty. To make a file, call write_file."};
        }
        file_op.content = arguments.text("new_string");
        file_op.replace_all = arguments.flag("replace_all");
        return answer_file_call(backend, backend->settings_for("edit_file", std::move(call)), std::move(file_op),
                                [](const file_report& file) {
                                    return json::object{
                                        {"replacements", std::strtoull(file.data.c_str(), nullptr, 10)}};
                                });
    };
    return {"edit_file",
            "Replaces text in a file in the sandbox. old_string must match exactly, and only once unless replace_all "
            "is true; otherwise nothing changes.",
            file_tool_schema(
                *backend,
                {{"old_string", schema_property("string", "The text to replace, with its white space.")},
                 {"new_string", schema_property("string", "What takes its place.")},
                 {"replace_all", schema_property("boolean", "Replace each place where it is. Default: false.")}},
                {"old_string", "new_string"}),
            std::move(implementation)};
}

} // namespace

std::vector<tool> make_file_tools(const shared_backend& backend) {
    return {make_read_file(backend), make_write_file(backend), make_edit_file(backend)};
}

} // namespace cofferdam::tools
