#include <cofferdam/policy.hpp>

namespace cofferdam::policy {
namespace {

class open_gate final : public gate {
public:
    boost::asio::awaitable<decision> decide(const request& /*asked*/) override { co_return decision::allow(); }
};

} // namespace

std::shared_ptr<gate> allow_all() {
    return std::make_shared<open_gate>();
}

} // namespace cofferdam::policy
