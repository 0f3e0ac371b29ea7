#pragma once

#include "network/exchange.hpp"

#include <map>

namespace cofferdam::network {

/// The host's end of protocol/tunnel.hpp, for one run or one sandbox. Destroying it closes every connection.
class tunnel {
public:
    /// `given.is_good_token` is set here, and `given.on_refusal` hears only of the refusals that are kept.
    tunnel(executor strand, std::shared_ptr<guest_connection> link, terms given);
    tunnel(const tunnel&) = delete;
    tunnel& operator=(const tunnel&) = delete;
    ~tunnel();

    [[nodiscard]] std::map<std::string, std::string> variables() const { return terms_->ways.variables(); }

    /// The bridge takes the token until it expires, or until nobody else holds it.
    void admit(const std::shared_ptr<const std::string>& token, clock::time_point expires);

    /// Since the last call: each reason once, and a bounded number of them.
    std::vector<std::string> take_refusals() { return std::exchange(ledger_->refusals, {}); }

private:
    /// What connections may still use when the tunnel is gone.
    struct ledger {
        std::vector<std::pair<std::weak_ptr<const std::string>, clock::time_point>> tokens;
        std::vector<std::string> refusals;
        std::map<std::uint64_t, std::shared_ptr<connection>> connections;
    };

    /// At the limit, ends a connection whose client has probably given up.
    void make_room();
    bool handle(const protocol::frame& frame);
    static awaitable<void> attend(std::shared_ptr<ledger> all, std::shared_ptr<const terms> given, std::uint64_t id,
                                  protocol::service which);
    static awaitable<void> note(std::shared_ptr<ledger> all, std::function<awaitable<void>(std::string)> record,
                                std::string reason);

    executor strand_;
    std::shared_ptr<guest_connection> link_;
    std::shared_ptr<ledger> ledger_ = std::make_shared<ledger>();
    std::shared_ptr<terms> terms_;
};

} // namespace cofferdam::network
