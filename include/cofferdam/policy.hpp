#pragma once

#include <cofferdam/request.hpp>

#include <boost/asio/awaitable.hpp>

#include <memory>
#include <string>

namespace cofferdam::policy {

enum class verdict { allow, block, require_approval };

std::string_view to_string(verdict value) noexcept;

class decision {
public:
    /// Blocks: only `allow()` lets a command run.
    decision() = default;

    static decision allow() { return {verdict::allow, {}}; }
    static decision block(std::string reason) { return {verdict::block, std::move(reason)}; }
    static decision require_approval(std::string reason) { return {verdict::require_approval, std::move(reason)}; }

    [[nodiscard]] policy::verdict verdict() const noexcept { return verdict_; }
    [[nodiscard]] const std::string& reason() const noexcept { return reason_; }

private:
    decision(policy::verdict value, std::string reason) : verdict_(value), reason_(std::move(reason)) {}

    policy::verdict verdict_ = verdict::block;
    std::string reason_;
};

/// Asked about every valid request before it is queued. A refusal is a result with exit code 126 and the reason in
/// stderr, and starts nothing.
class gate {
public:
    virtual ~gate() = default;

    /// Runs on the runner's strand, so it must not block. It may suspend, and other decisions then go on meanwhile.
    /// `req` lives until it returns. If it throws, or takes longer than `policy_options::gate_timeout`, the run is
    /// blocked. Then, and if the run is cancelled first, it gets a terminal cancellation and its answer is ignored.
    virtual boost::asio::awaitable<decision> decide(const request& req) = 0;
};

/// Leaves the container as the only guard.
std::shared_ptr<gate> allow_all();

} // namespace cofferdam::policy
