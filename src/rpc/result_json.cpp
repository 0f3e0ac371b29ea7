#include "rpc/result_json.hpp"

#include "base/json_writer.hpp"
#include "base/units.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace cofferdam::rpc {
namespace {

std::string modes_to_json(const std::map<std::string, std::filesystem::perms>& modes) {
    std::string entries;
    for (const auto& [path, mode] : modes) {
        entries.append(entries.empty() ? "" : ",").append(json_text(path)).append(":");
        entries.append(json_text(to_octal(static_cast<unsigned>(mode))));
    }
    return '{' + entries + '}';
}

std::string times_to_json(const phase_times& times) {
    json_object fields;
    fields.milliseconds("policy", times.policy);
    fields.milliseconds("container", times.container);
    fields.milliseconds("files_in", times.files_in);
    fields.milliseconds("command", times.command);
    fields.milliseconds("files_out", times.files_out);
    fields.milliseconds("total", times.total);
    return fields.finish();
}

std::string warning_to_json(const run_warning& warning) {
    json_object fields;
    fields.text("code", to_string(warning.code));
    fields.text("text", warning.text);
    if (warning.code == warning_code::file_not_fetched) {
        fields.text("path", warning.path);
        fields.number("errno", warning.error.value());
    }
    return fields.finish();
}

/// As in Jupyter, the data of a JSON type is a JSON value. It is written anew, since the cell may have sent anything.
std::string data_to_json(const std::string& type, const std::string& data) {
    error_code malformed = errc::invalid_request;
    const auto value =
        type == "application/json" || type.ends_with("+json") ? boost::json::parse(data, malformed) : nullptr;
    return malformed ? json_text(data) : boost::json::serialize(value);
}

std::string bundle_to_json(const mime_bundle& bundle) {
    std::string entries;
    for (const auto& [type, data] : bundle) {
        entries.append(entries.empty() ? "" : ",").append(json_text(type)).append(":").append(data_to_json(type, data));
    }
    return '{' + entries + '}';
}

std::string exception_to_json(const cell_exception& exception) {
    json_object fields;
    fields.text("name", exception.name);
    fields.text("value", exception.value);
    fields.text("traceback", exception.traceback);
    return fields.finish();
}

} // namespace

std::string sync_to_json(const sync_report& report) {
    json_object fields;
    fields.texts("created", report.created);
    fields.texts("modified", report.modified);
    fields.texts("deleted", report.deleted);
    fields.texts("skipped", report.skipped);
    fields.text_or_null("error", report.error);
    if (!report.hard_links.empty()) {
        fields.texts("hard_links", report.hard_links);
    }
    if (!report.warning.empty()) {
        fields.text("warning", report.warning);
    }
    return fields.finish();
}

message result_message(result outcome, std::string_view id, error_code error) {
    json_object line;
    std::vector<message::data_member> data;
    const bool truncated = outcome.out.truncated() || outcome.err.truncated();
    const auto stream = [&](std::string_view name, output& written) {
        data.push_back({line.size(), name, std::move(written.data)});
        line.number(std::string{name} + "_bytes", written.total_bytes);
    };

    if (!id.empty()) {
        line.raw("id", id);
    }
    line.text("status", to_string(outcome.status));
    line.flag("succeeded", outcome.succeeded());
    line.number("exit_code", outcome.exit_code);
    line.number("signal", outcome.signal);
    stream("stdout", outcome.out);
    stream("stderr", outcome.err);
    line.flag("truncated", truncated);
    line.flag("oom_killed", outcome.oom_killed);
    line.text_or_null("limit_hit", outcome.limit_hit ? to_string(*outcome.limit_hit) : "");
    line.milliseconds("duration_ms", outcome.duration);
    line.milliseconds("queued_ms", outcome.queued);
    line.milliseconds("cpu_ms", outcome.cpu);
    line.number("peak_memory_bytes", outcome.peak_memory_bytes);
    line.raw("times_ms", times_to_json(outcome.times));
    line.flag("warm", outcome.warm);
    line.raw("outputs", json_array(outcome.outputs, bundle_to_json));
    line.raw("exception", outcome.exception ? exception_to_json(*outcome.exception) : "null");
    line.flag("sandboxed", outcome.sandboxed);
    line.text_or_null("warning", outcome.warning);
    line.text_or_null("error", outcome.error);
    if (error && error.category() == error_category()) {
        line.text("error_code", to_string(static_cast<errc>(error.value())));
    } else if (error && outcome.status != status::cancelled) {
        line.number("errno", error.value());
    }
    if (!outcome.run_id.empty()) {
        line.text("run_id", outcome.run_id);
    }
    if (!outcome.warnings.empty()) {
        line.raw("warnings", json_array(outcome.warnings, warning_to_json));
    }
    if (!outcome.approval_id.empty()) {
        line.text("approval_id", outcome.approval_id);
    }
    if (!outcome.network_refusals.empty()) {
        line.texts("network_refusals", outcome.network_refusals);
    }
    if (!outcome.files.empty()) {
        data.push_back({line.size(), "files", std::move(outcome.files)});
    }
    if (!outcome.file_modes.empty()) {
        line.raw("file_modes", modes_to_json(outcome.file_modes));
    }
    if (outcome.sync) {
        line.raw("sync", sync_to_json(*outcome.sync));
    }
    return {line.finish(), std::move(data)};
}

} // namespace cofferdam::rpc
