// read_file, write_file and edit_file.

#include "base/encoding.hpp"
#include "connection/file_job.hpp"
#include "engine/spec.hpp"
#include "tool/arguments.hpp"
#include "tool/excerpt.hpp"
#include "tool/tool_backend.hpp"

namespace cofferdam::tools {
namespace {

namespace json = boost::json;
using order = cofferdam::detail::file_order;
using shared_workplace = std::shared_ptr<tool_backend>;

std::filesystem::path start_of(const tool_backend& where) {
    return std::filesystem::path{where.model.workspace_mount} / where.model.cwd;
}

std::string path_in(const tool_backend& where, const argument_reader& given) {
    auto path = given.text("path");
    if (path.empty()) {
        throw std::invalid_argument{"The property 'path' is empty. Give a file's path, such as 'src/main.py'."};
    }
    if (path.starts_with("~/")) {
        return std::string{home_folder} + path.substr(1);
    }
    // So that a model that has moved its shell sees, in the answer, where the path has led.
    return where.chosen.persistent_shell ? (start_of(where) / path).native() : path;
}

/// As far as its spelling tells.
bool lasts(const tool_backend& where, const std::string& path) {
    const auto& model = where.model;
    const auto whole = (start_of(where) / path).lexically_normal();
    return where.chosen.persistent_shell ||
           ((model.workspace || model.stored) && within(whole.native(), model.workspace_mount));
}

/// `fields` gives those of a success.
awaitable<answer> carry_out(shared_workplace where, request::settings asked,
                            std::function<json::object(const file_report&)> fields) {
    const bool changes = asked.tool != "read_file";
    const bool in_vain = changes && !lasts(*where, asked.argv.at(1));
    const auto kind = changes ? tool_backend::work::change_to_files : tool_backend::work::look_at_files;
    auto done = co_await where->perform(std::move(asked), kind);
    answer made;
    if (done.error == errc::refused) {
        made = answer::error("Refused: " + done.files.error);
    } else if (done.error) {
        made = answer::error(done.run.error.empty() ? "The call was cancelled." : done.run.error + '.');
    } else if (in_vain) {
        made = answer::error("The change is lost: only files in a workspace last from one call to the next.");
    } else {
        made.structured = fields(done.files);
    }
    json::object notes;
    add_notes(made.structured ? *made.structured : notes, done.run);
    if (made.structured) {
        made = answer::of(*std::move(made.structured));
    } else if (!notes.empty()) {
        made.text += '\n' + answer::of(notes).text;
        made.structured = std::move(notes);
    }
    made.run = std::move(done.run);
    co_return made;
}

json::object property(const char* type, const char* description) {
    return {{"type", type}, {"description", description}};
}

json::object schema(const tool_backend& where, json::object properties, json::array required) {
    json::object all{{"path", property("string", ("Absolute, or relative to " + start_of(where).native()).c_str())}};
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

tool read_file(const shared_workplace& where) {
    auto call = [where](const json::object& arguments, context known) {
        const argument_reader given{arguments, {"path", "offset", "length"}};
        const auto budget = where->chosen.budget;
        const auto offset = given.count("offset").value_or(0);
        // Room for any one character, so that each call gets further.
        const auto length = std::clamp<std::size_t>(given.count("length").value_or(budget), 4, budget);
        auto asked = where->begin_request("read_file", std::move(known));
        describe_file_job(asked, {order::verb::read, path_in(*where, given), {}, offset, length + 1}, where->limits());
        return carry_out(where, std::move(asked),
                         [=](const file_report& file) { return excerpt_of_file(file, offset, length, budget); });
    };
    return {"read_file",
            "Reads a text file in the sandbox. If the answer has a nextOffset, there is more: call again with that "
            "offset.",
            schema(*where,
                   {{"offset", property("integer", "The first byte to read, counted from 0.")},
                    {"length", property("integer", "At most this many bytes; 4 or more.")}},
                   {}),
            std::move(call)};
}

tool write_file(const shared_workplace& where) {
    auto call = [where](const json::object& arguments, context known) {
        const argument_reader given{arguments, {"path", "content"}};
        order wanted{order::verb::write, path_in(*where, given)};
        wanted.text = given.text("content");
        const json::object fields{{"bytesWritten", wanted.text.size()}, {"path", wanted.path}};
        auto asked = where->begin_request("write_file", std::move(known));
        describe_file_job(asked, std::move(wanted), where->limits());
        return carry_out(where, std::move(asked), [fields](const file_report&) { return json::object(fields); });
    };
    return {"write_file",
            "Writes a whole file in the sandbox, in place of any that is there. Missing folders are made.",
            schema(*where, {{"content", property("string", "All of the file's text.")}}, {"content"}), std::move(call)};
}

tool edit_file(const shared_workplace& where) {
    auto call = [where](const json::object& arguments, context known) {
        const argument_reader given{arguments, {"path", "old_string", "new_string", "replace_all"}};
        const auto path = path_in(*where, given);
        const auto old_text = given.text("old_string");
        if (old_text.empty()) {
            throw std::invalid_argument{"The property 'old_string' is empty. To make a file, call write_file."};
        }
        auto asked = where->begin_request("edit_file", std::move(known));
        describe_edit(asked, path, old_text, given.text("new_string"), given.flag("replace_all"), where->limits());
        return carry_out(where, std::move(asked), [](const file_report& file) {
            return json::object{{"replacements", std::strtoull(file.data.c_str(), nullptr, 10)}};
        });
    };
    return {"edit_file",
            "Replaces text in a file in the sandbox. old_string must match exactly, and only once unless replace_all "
            "is true; otherwise nothing changes.",
            schema(*where,
                   {{"old_string", property("string", "The text to replace, with its white space.")},
                    {"new_string", property("string", "What takes its place.")},
                    {"replace_all", property("boolean", "Replace each place where it is. Default: false.")}},
                   {"old_string", "new_string"}),
            std::move(call)};
}

} // namespace

std::vector<tool> make_file_tools(const shared_workplace& where) {
    return {read_file(where), write_file(where), edit_file(where)};
}

} // namespace cofferdam::tools
