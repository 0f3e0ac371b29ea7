#include "service/code_format.hpp"

#include "base/encoding.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "serve/parameters.hpp"

#include <cmath>

namespace cofferdam::service {
namespace {

std::chrono::milliseconds read_seconds(const boost::json::value& value, std::string_view name) {
    const double seconds = value.is_number() ? value.to_number<double>() : 0;
    if (seconds <= 0) {
        throw std::invalid_argument{std::string{name} + " must be a number of seconds above 0"};
    }
    // The runner refuses far less than a year, and more would overflow a deadline.
    return std::chrono::milliseconds{std::llround(std::ceil(std::min(seconds, 365.0 * 24 * 3600) * 1000))};
}

std::map<std::string, std::string> read_code_files(const boost::json::value& value, std::string_view name) {
    if (!value.is_object()) {
        throw std::invalid_argument{std::string{name} + " must be an object"};
    }
    std::map<std::string, std::string> files;
    for (const auto& [path, content] : value.get_object()) {
        // SandboxFusion leaves these out, and its data sets rely on that.
        if (content.is_null() || contains(path, "IGNORE_THIS_FILE")) {
            continue;
        }
        auto bytes = content.is_string() ? from_base64(content.get_string()) : std::nullopt;
        files[path] =
            bytes ? *std::move(bytes) : throw std::invalid_argument{"the file " + quote(path) + " is not base64"};
    }
    return files;
}

/// A program can exit by itself just after it has passed the limit of its output, a part of which is then missing.
bool is_success(const result& ran) {
    return ran.status == status::exited && ran.exit_code == 0 && !ran.out.truncated() && !ran.err.truncated();
}

std::string step_to_json(const result* step) {
    if (step == nullptr) {
        return "null";
    }
    const bool is_late = step->status == status::timed_out;
    json_object fields;
    fields.text("status", is_late ? "TimeLimitExceeded" : "Finished");
    fields.raw("execution_time", std::to_string(std::chrono::duration<double>{step->duration}.count()));
    // As Python's subprocess reports it.
    const auto code = step->signal ? std::optional{-*step->signal} : step->exit_code;
    fields.number("return_code", is_late ? std::nullopt : code);
    fields.text("stdout", step->out.data);
    fields.text("stderr", step->err.data);
    return fields.finish();
}

/// Tells what the return code does not. A file to fetch that is missing is as usual as it is in SandboxFusion.
std::string message_of(const result& step) {
    std::vector<std::string> lines;
    if (step.limit_hit && step.status != status::timed_out) {
        lines.push_back("the program reached its limit of " + std::string{to_string(*step.limit_hit)});
    }
    for (const auto& warning : step.warnings) {
        if (warning.error != boost::system::errc::no_such_file_or_directory) {
            lines.push_back(warning.text);
        }
    }
    return join(lines);
}

} // namespace

code_request read_code_request(const boost::json::object& fields) {
    const serve::parameters given{fields, {}};
    code_request asked;
    asked.language = given.required("language", read_text);
    asked.code = given.required("code", read_text);
    asked.input = given.optional("stdin", read_text);
    asked.files = given.optional("files", read_code_files);
    asked.fetched_files = given.optional("fetch_files", read_texts);
    asked.compile_timeout = given.optional("compile_timeout", read_seconds, asked.compile_timeout);
    asked.run_timeout = given.optional("run_timeout", read_seconds, asked.run_timeout);
    if (const auto mebibytes = given.optional("memory_limit_MB", read_integer); mebibytes > 0) {
        asked.memory = static_cast<std::uint64_t>(mebibytes) << 20U;
    }
    return asked;
}

std::string code_response_to_json(const code_response& answer) {
    const auto* last = answer.ran != nullptr ? answer.ran : answer.compiled;
    json_object fields;
    if (!answer.fault.empty() || last == nullptr) {
        fields.text("status", "SandboxError");
        fields.text("message", answer.fault);
    } else {
        fields.text("status", last == answer.ran && is_success(*last) ? "Success" : "Failed");
        fields.text("message", message_of(*last));
    }
    fields.raw("compile_result", step_to_json(answer.compiled));
    fields.raw("run_result", step_to_json(answer.ran));
    fields.raw("executor_pod_name", "null");
    std::string files;
    const std::map<std::string, std::string> none;
    for (const auto& [path, content] : answer.ran != nullptr ? answer.ran->files : none) {
        files.append(files.empty() ? "" : ",").append(json_text(path)).append(":\"").append(to_base64(content)) += '"';
    }
    fields.raw("files", '{' + files + '}');
    return fields.finish();
}

} // namespace cofferdam::service
