#pragma once

// The messages with which the server asks the client's user to approve a call.

#include <boost/json/object.hpp>

#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace cofferdam::mcp {

/// Returns whether a client with these capabilities can show its user a form.
bool can_elicit(const boost::json::value& capabilities);

/// Returns the params of the `elicitation/create` request for a call that was refused for `reason`.
boost::json::object approval_question(std::string_view tool, const boost::json::object& arguments,
                                      std::string_view reason);
/// Returns whether the reply to that question says that the user has agreed.
bool approves(const boost::json::value& reply);

/// What it takes to repeat a call once it has been approved.
struct refused_call {
    std::string approval_id;
    std::string shell;                     ///< The shell that the call was given, if any. The approval is for that one.
    std::vector<std::string> approved_ids; ///< What the user has approved before, for the same call.
};

/// Remembers the latest questions to a stateless client, which sends the answer with a new request.
class open_questions {
public:
    /// Returns the `requestState` for the question, which cannot be guessed.
    std::string add(refused_call call);
    /// Returns the call for a `requestState`, once.
    std::optional<refused_call> take(std::string_view state);

private:
    std::deque<std::pair<std::string, refused_call>> questions_;
};

} // namespace cofferdam::mcp
