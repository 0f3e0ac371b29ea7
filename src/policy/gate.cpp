#include <cofferdam/policy.hpp>

namespace cofferdam::policy {
namespace {

class allow_all_gate final : public gate {
public:
    boost::asio::awaitable<decision> decide(const request& /*req*/) override { co_return decision::allow(); }
};

} // namespace

std::string_view to_string(verdict value) noexcept {
    switch (value) {
    case verdict::allow:
        return "allow";
    case verdict::require_approval:
        return "require_approval";
    case verdict::block:
        break;
    }
    return "block";
}

std::string_view to_string(action value) noexcept {
    switch (value) {
    case action::open_sandbox:
        return "open_sandbox";
    case action::pull_image:
        return "pull_image";
    case action::snapshot_sandbox:
        break;
    }
    return "snapshot_sandbox";
}

boost::asio::awaitable<decision> gate::decide_action(action /*what*/, const request& /*req*/) {
    co_return decision::allow();
}

std::shared_ptr<gate> allow_all() {
    return std::make_shared<allow_all_gate>();
}

} // namespace cofferdam::policy
