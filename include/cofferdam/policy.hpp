#pragma once

#include <cofferdam/request.hpp>

#include <boost/asio/awaitable.hpp>

#include <memory>
#include <string>

namespace cofferdam::policy {

/// The possible answers of a policy to a request.
enum class verdict {
    allow,            ///< The request may run.
    block,            ///< The request must not run, and no approval can change that.
    require_approval, ///< The request may run only with an approval token or the approver's consent.
};

/// Returns the name of the enumerator, such as "require_approval".
std::string_view to_string(verdict value) noexcept;

/// Holds a policy's verdict on one request, and the reason for it.
class decision {
public:
    /// Constructs a decision that blocks, so that only an explicit `allow()` lets a command run.
    decision() = default;

    /// Returns a decision that lets the request run.
    static decision allow() { return {verdict::allow, {}}; }

    /// Returns a decision that refuses the request. `reason` becomes the result's stderr.
    static decision block(std::string reason) { return {verdict::block, std::move(reason)}; }

    /// Returns a decision that refuses the request unless it is approved. `reason` goes to `policy_options::approver`
    /// if there is one, and otherwise becomes the result's stderr.
    static decision require_approval(std::string reason) { return {verdict::require_approval, std::move(reason)}; }

    /// Returns the verdict.
    [[nodiscard]] policy::verdict verdict() const noexcept { return verdict_; }

    /// Returns the reason for a refusal. It is empty for `allow()`.
    [[nodiscard]] const std::string& reason() const noexcept { return reason_; }

private:
    decision(policy::verdict value, std::string reason) : verdict_(value), reason_(std::move(reason)) {}

    policy::verdict verdict_ = verdict::block;
    std::string reason_;
};

/// The things besides commands and file operations that a policy is asked about.
enum class action {
    open_sandbox,     ///< A sandbox is to open, or to be forked.
    pull_image,       ///< An image is to be pulled from its registry.
    snapshot_sandbox, ///< A sandbox is to be saved as an image.
};

/// Returns the name of the enumerator, such as "pull_image".
std::string_view to_string(action value) noexcept;

/// The interface of a policy, which decides whether each request may run.
///
/// The runner consults its gate about every valid request before queueing it. A refused request starts nothing, and
/// completes with a result that has exit code 126 and the reason in stderr.
class gate {
public:
    /// Destroys the gate.
    virtual ~gate() = default;

    /// Decides whether `req` may run.
    ///
    /// Lifetimes: `req` stays valid until the coroutine returns.
    /// Errors: if the coroutine throws, or takes longer than `policy_options::gate_timeout`, the request is blocked.
    /// Cancellation: if that timeout expires or the run is cancelled, the coroutine receives a terminal cancellation
    /// and its answer is ignored.
    /// Thread safety: the coroutine runs on the runner's strand, so it must not block. It may suspend, and decisions on
    /// other requests then proceed in the meantime.
    virtual boost::asio::awaitable<decision> decide(const request& req) = 0;

    /// Decides whether an action may happen. The default allows it.
    ///
    /// `req` has the template request of the sandbox, or for a pull the image and who needs it. Its `argv` is the name
    /// of the action, and then the name of the image to pull or to save, or "fork" for a fork. A refused operation
    /// fails with `errc::refused`, and a run that needed the action is refused as if `decide` had refused it.
    ///
    /// The lifetimes, errors, cancellation and thread safety are the same as for `decide`.
    virtual boost::asio::awaitable<decision> decide_action(action what, const request& req);
};

/// Returns a gate that allows every request, which leaves the container as the only protection.
std::shared_ptr<gate> allow_all();

} // namespace cofferdam::policy
