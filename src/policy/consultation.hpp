#pragma once

#include "support/asio.hpp"

#include <cofferdam/policy.hpp>

#include <boost/asio/cancellation_signal.hpp>

#include <optional>

namespace cofferdam::policy {

/// A question to a gate. It runs apart from the run that asked, which can so leave without the gate's help.
class consultation {
public:
    /// Notifies `wake` when there is an answer. A gate that does not suspend has answered when this returns, so that
    /// nobody is admitted in between.
    static std::shared_ptr<consultation> begin(const executor& strand, std::shared_ptr<gate> judge,
                                               std::shared_ptr<const request> asked, shared_event wake);

    [[nodiscard]] const std::optional<decision>& answer() const { return answer_; }
    void abandon();

private:
    static awaitable<void> ask(std::shared_ptr<consultation> self, std::shared_ptr<gate> judge,
                               std::shared_ptr<const request> asked, shared_event wake);

    asio::cancellation_signal signal_;
    std::optional<decision> answer_;
};

} // namespace cofferdam::policy
