#pragma once

#include "mcp/elicitation.hpp"
#include "rpc/json_rpc.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/tools.hpp>

namespace cofferdam::mcp {

/// May reject a request by throwing `rpc::call_error`.
using request_check =
    std::function<void(std::string_view revision, std::string_view method, const boost::json::value& params)>;

struct configuration {
    std::string instructions; ///< For the language model.
    /// Those of the tools' runner, if the client's user may approve calls.
    std::shared_ptr<const policy::approvals> approvals;
    std::chrono::milliseconds approval_timeout = std::chrono::minutes{15};
    std::chrono::milliseconds progress_interval = std::chrono::seconds{2};
    std::size_t max_calls = 4096;              ///< The limit on unanswered calls.
    std::size_t max_call_bytes = 256UL << 20U; ///< Further calls are refused while the unanswered ones are this large.
    /// Returns whether the client is leaving messages unread, in which case it is sent no progress.
    std::function<bool()> backed_up = [] { return false; };
    /// Lets a transport compare its own headers with a request that names its revision.
    request_check check_stateless_request = [](std::string_view, std::string_view, const boost::json::value&) {};
};

/// What the protocol's revision and the client's capabilities mean for one call.
struct call_terms {
    bool stateless = false;
    bool structured_content = false;
    bool elicitation = false;
    std::size_t request_bytes = 0;
    std::function<void(boost::json::object)> send_result;
};

/// Runs the calls of `tools/call`, reports their progress, and asks for their approval.
///
/// Lifetimes: it must outlive its calls.
class tool_calls {
public:
    tool_calls(tools::registry tools, configuration config, rpc::message_sink send, rpc::call_table& calls)
        : tools_(std::move(tools)), config_(std::move(config)), send_(std::move(send)), calls_(calls) {}

    /// Throws `rpc::call_error` if the request is not valid.
    void start(const boost::json::value& params, const rpc::responder& respond, call_terms terms);
    /// Gives up the questions that the client can no longer answer, and asks no more.
    void stop_asking();
    /// Takes the client's response to a request of the server's.
    void on_response(const std::string& id, const boost::json::value& result);

private:
    struct call;
    using shared_call = std::shared_ptr<call>;

    void run(const shared_call& current);
    void on_answer(const shared_call& current, tools::answer answer);
    void ask_for_approval(const shared_call& current, const tools::answer& refusal);
    void act_on_reply(const shared_call& current, const refused_call& refused, const boost::json::value& reply);
    void withdraw_question(const shared_call& current);
    /// Stops what the call is waiting for, whether that is its tool or an approval.
    void interrupt(const shared_call& current);
    void report_progress_later(const shared_call& current);
    void finish(const shared_call& current, const std::function<boost::json::object()>& make_result);
    void finish_with(const shared_call& current, tools::answer answer);

    tools::registry tools_;
    configuration config_;
    rpc::message_sink send_;
    rpc::call_table& calls_;
    std::map<std::string, shared_call> asking_; ///< By the id of the server's request.
    open_questions open_questions_;
    std::uint64_t last_question_ = 0;
    bool can_ask_ = true;
};

} // namespace cofferdam::mcp
