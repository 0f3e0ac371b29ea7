#include "tool/notes.hpp"

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "policy/reasons.hpp"

#include <span>

namespace cofferdam::tools {
namespace {

std::string hint_for_refusal(const result& outcome) {
    std::string hint = "Nothing was run. ";
    if (contains(outcome.err.data, policy::cannot_judge_reason)) {
        hint += "Write the command out, with plain names and paths in place of what the reason names, and call again. "
                "If that is not possible: ";
    }
    return hint +
           (outcome.status == status::blocked
                ? "No approval can allow this, so do not try it in another spelling. Do the task in a different "
                  "way, or tell the user what you cannot do."
                : "This needs the user's approval, so do not try it in another spelling. Do the task in a less "
                  "drastic way, or tell the user what you want to run and why, and let them approve it or run it.");
}

} // namespace

void add_notes(boost::json::object& fields, const result& outcome) {
    if (outcome.status == status::blocked || outcome.status == status::approval_required) {
        fields["refused"] = to_string(outcome.status);
        fields["hint"] = hint_for_refusal(outcome);
    }
    if (!outcome.approval_id.empty()) {
        fields["approvalId"] = outcome.approval_id;
    }
    auto warning = outcome.warning;
    const auto warn = [&](const std::string& text) { warning += (warning.empty() ? "" : "\n") + text; };
    if (outcome.oom_killed) {
        fields["outOfMemory"] = true;
        warn(outcome.status == status::out_of_memory ? "The command ran out of memory, and was killed."
                                                     : "A process ran out of memory, and was killed.");
    }
    if (contains(outcome.warning, unsandboxed_warning)) {
        fields["unsandboxed"] = true;
    }
    for (const auto& reason :
         std::span{outcome.network_refusals}.first(std::min(outcome.network_refusals.size(), 3UL))) {
        warn("The network refused: " + reason + '.');
    }
    if (outcome.sync && !outcome.sync->skipped.empty()) {
        warn("FIFOs, sockets and devices are not stored, such as " + quote(outcome.sync->skipped.front()) + '.');
    }
    if (outcome.sync && !outcome.sync->hard_links.empty()) {
        warn("Hard links are stored as separate files, such as " + quote(outcome.sync->hard_links.front()) + '.');
    }
    if (!warning.empty()) {
        fields["warning"] = as_utf8(std::move(warning));
    }
}

boost::json::object schema_property(boost::json::value type, std::string_view description) {
    return {{"type", std::move(type)}, {"description", description}};
}

boost::json::object answer_schema(boost::json::object properties) {
    properties["refused"] = schema_property("string", "blocked or approval_required, if the policy refused the call.");
    properties["hint"] = schema_property("string", "How to go on.");
    properties["approvalId"] = schema_property("string", "What a person needs to approve the call.");
    properties["outOfMemory"] = schema_property("boolean", "Whether a process was killed for its memory.");
    properties["unsandboxed"] = schema_property("boolean", "Whether the call ran with no sandbox.");
    properties["warning"] = schema_property("string", "What else is worth knowing.");
    return {{"type", "object"}, {"properties", std::move(properties)}};
}

} // namespace cofferdam::tools
