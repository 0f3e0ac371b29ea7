#include "cli/result_json.hpp"

#include "support/encoding.hpp"

#include <boost/json/serialize.hpp>

namespace cofferdam::cli {
namespace {

std::string json_text(std::string_view bytes) {
    const auto repaired = repair_utf8(bytes);
    return boost::json::serialize(boost::json::string_view{repaired ? *repaired : bytes});
}

std::string text_or_null(const std::string& text) {
    return text.empty() ? "null" : json_text(text);
}

std::string number_or_null(std::optional<int> number) {
    return number ? std::to_string(*number) : "null";
}

/// Boost.JSON would write 1.25E1.
std::string milliseconds(std::chrono::microseconds time) {
    return std::to_string(time.count() / 1000) + '.' + std::to_string(1000 + (time.count() % 1000)).substr(1);
}

} // namespace

std::string result_to_json(const result& outcome, std::string_view id) {
    std::string line;
    const auto field = [&](std::string_view name, std::string_view json) {
        line.append(line.empty() ? "{\"" : ",\"").append(name).append("\":").append(json);
    };
    const auto flag = [&](std::string_view name, bool value) { field(name, value ? "true" : "false"); };
    const auto stream = [&](const std::string& name, const output& written) {
        const auto repaired = repair_utf8(written.data);
        field(name, boost::json::serialize(boost::json::string_view{repaired ? *repaired : written.data}));
        if (repaired) {
            field(name + "_base64", '"' + to_base64(written.data) + '"');
        }
        field(name + "_bytes", std::to_string(written.total_bytes));
    };

    if (!id.empty()) {
        field("id", id);
    }
    field("status", json_text(to_string(outcome.status)));
    field("exit_code", number_or_null(outcome.exit_code));
    field("signal", number_or_null(outcome.signal));
    stream("stdout", outcome.out);
    stream("stderr", outcome.err);
    flag("truncated", outcome.out.truncated() || outcome.err.truncated());
    flag("oom_killed", outcome.oom_killed);
    field("duration_ms", milliseconds(outcome.duration));
    field("queued_ms", milliseconds(outcome.queued));
    field("cpu_ms", milliseconds(outcome.cpu));
    field("peak_memory_bytes", std::to_string(outcome.peak_memory_bytes));
    flag("sandboxed", outcome.sandboxed);
    field("warning", text_or_null(outcome.warning));
    field("error", text_or_null(outcome.error));
    return line + "}\n";
}

} // namespace cofferdam::cli
