#include "mcp/elicitation.hpp"

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/json/serialize.hpp>

#include <algorithm>

namespace cofferdam::mcp {
namespace {

constexpr const char* approval_field = "approve";
constexpr std::size_t max_open_questions = 1024;
constexpr std::size_t longest_shown_argument = 8UL << 10U;

std::string for_a_person(std::string_view text) {
    auto shown = printable(text.substr(0, longest_shown_argument), "\n\t");
    if (text.size() > longest_shown_argument) {
        shown += "\n[" + std::to_string(text.size() - longest_shown_argument) + " more bytes are not shown]";
    }
    return as_utf8(std::move(shown));
}

} // namespace

bool can_elicit(const boost::json::value& capabilities) {
    // A client that names no mode has forms.
    const auto& modes = member(capabilities, "elicitation");
    return modes.is_object() && (member(modes, "form").is_object() || member(modes, "url").is_null());
}

boost::json::object approval_question(std::string_view tool, const boost::json::object& arguments,
                                      std::string_view reason) {
    auto message = "Allow this call of " + std::string{tool} + " once?\n" + for_a_person(reason);
    for (const auto& [name, value] : arguments) {
        message += '\n' + for_a_person(name) + ": " +
                   for_a_person(value.is_string() ? text_of(value) : boost::json::serialize(value));
    }
    // Some clients accept a form without a field by themselves when nobody attends.
    const boost::json::object field{{"type", "boolean"}, {"title", "Allow this call"}, {"default", false}};
    boost::json::object schema{{"type", "object"}};
    schema["properties"].emplace_object()[approval_field] = field;
    schema["required"].emplace_array().emplace_back(approval_field);
    return {{"message", message}, {"requestedSchema", std::move(schema)}};
}

bool approves(const boost::json::value& reply) {
    return member(reply, "action") == "accept" && member(member(reply, "content"), approval_field) == true;
}

std::string open_questions::add(refused_call call) {
    if (questions_.size() >= max_open_questions) {
        questions_.pop_front();
    }
    return questions_.emplace_back(random_name(32), std::move(call)).first;
}

std::optional<refused_call> open_questions::take(std::string_view state) {
    const auto found = std::ranges::find_if(questions_, [&](const auto& entry) { return entry.first == state; });
    if (found == questions_.end()) {
        return std::nullopt;
    }
    auto call = std::move(found->second);
    questions_.erase(found);
    return call;
}

} // namespace cofferdam::mcp
