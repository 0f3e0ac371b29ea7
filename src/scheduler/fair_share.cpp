#include "base/text.hpp"

#include <cofferdam/scheduler.hpp>

#include <algorithm>
#include <map>
#include <stdexcept>
#include <tuple>

namespace cofferdam::schedulers {
namespace {

class fair_share_scheduler final : public scheduler {
public:
    fair_share_scheduler(std::map<std::string, double> weights, std::size_t cap)
        : weights_(std::move(weights)), cap_(cap) {}

    void enqueue(const ticket& run) noexcept override {
        update_tenant(run, [&](tenant& owner) {
            // A tenant with nothing queued goes to the back, so that leaving and returning gains it nothing.
            if (owner.queued.empty()) {
                send_to_back(owner);
            }
            owner.queued.emplace(run.id, &run);
        });
    }

    const ticket* next() noexcept override {
        return by_share_.empty() ? nullptr : by_share_.begin()->second->queued.begin()->second;
    }

    void dequeue(const ticket& run, bool admitted) noexcept override {
        update_tenant(run, [&](tenant& owner) {
            owner.queued.erase(run.id);
            if (admitted) {
                ++owner.running;
                virtual_time_ = std::max(virtual_time_, owner.due);
                send_to_back(owner);
            }
        });
    }

    void finish(const ticket& run) noexcept override {
        update_tenant(run, [](tenant& owner) { --owner.running; });
    }

    const ticket* shed() noexcept override { return by_backlog_.rbegin()->second->queued.rbegin()->second; }

    std::string reason_for_holding(const ticket& run) noexcept override {
        const auto owner = tenants_.find(run.settings->tenant);
        return owner == tenants_.end() || owner->second.running < cap_
                   ? ""
                   : "the tenant " + quote(owner->first) + " is at its limit of " + std::to_string(cap_) +
                         " runs and sandboxes at once";
    }

private:
    struct tenant {
        std::map<std::uint64_t, const ticket*> queued;
        std::size_t running = 0;
        double weight = 1;
        double due = 0; ///< The virtual time of the tenant's next turn. Its turns are 1 / `weight` apart.
        std::uint64_t sequence = 0;

        [[nodiscard]] std::tuple<double, double, std::uint64_t> share() const {
            return {static_cast<double>(running) / weight, due, sequence};
        }
        [[nodiscard]] std::pair<std::size_t, std::uint64_t> backlog() const { return {queued.size(), sequence}; }
    };

    void send_to_back(tenant& owner) {
        owner.due = virtual_time_ + (1 / owner.weight);
        owner.sequence = ++last_sequence_;
    }

    template <class Change>
    void update_tenant(const ticket& run, Change apply) {
        const auto [entry, is_new] = tenants_.try_emplace(run.settings->tenant);
        auto& owner = entry->second;
        if (const auto listed = is_new ? weights_.find(entry->first) : weights_.end(); listed != weights_.end()) {
            owner.weight = listed->second;
        }
        by_share_.erase(owner.share());
        by_backlog_.erase(owner.backlog());
        apply(owner);
        if (!owner.queued.empty()) {
            by_backlog_.emplace(owner.backlog(), &owner);
            if (owner.running < cap_) {
                by_share_.emplace(owner.share(), &owner);
            }
        } else if (owner.running == 0) {
            tenants_.erase(entry);
        }
    }

    std::map<std::string, double> weights_;
    std::size_t cap_;
    double virtual_time_ = 0;
    std::uint64_t last_sequence_ = 0;
    std::map<std::string, tenant> tenants_;
    /// The tenants that have a run to admit, with the least served first.
    std::map<std::tuple<double, double, std::uint64_t>, const tenant*> by_share_;
    /// The tenants that have runs queued, with the most queued last.
    std::map<std::pair<std::size_t, std::uint64_t>, const tenant*> by_backlog_;
};

} // namespace

std::shared_ptr<scheduler> fair_share(std::size_t cap) {
    return fair_share(std::map<std::string, double>{}, cap);
}

std::shared_ptr<scheduler> fair_share(std::map<std::string, double> weights, std::size_t cap) {
    if (cap == 0) {
        throw std::invalid_argument{"a fair share's cap must be at least 1"};
    }
    for (const auto& [tenant, weight] : weights) {
        if (!(weight >= 0.001 && weight <= 1000)) {
            throw std::invalid_argument{"the weight of " + quote(tenant) + " must be from 0.001 to 1000"};
        }
    }
    return std::make_shared<fair_share_scheduler>(std::move(weights), cap);
}

} // namespace cofferdam::schedulers
