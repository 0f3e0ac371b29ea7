#include <cofferdam/scheduler.hpp>

#include <map>
#include <stdexcept>

namespace cofferdam::schedulers {
namespace {

class fair_share_scheduler final : public scheduler {
public:
    explicit fair_share_scheduler(std::size_t cap) : cap_(cap) {}

    void enqueue(const ticket& run) noexcept override {
        update_tenant(run, [&](tenant& owner) {
            // A tenant with nothing queued goes to the back, so that leaving and returning gains it nothing.
            owner.sequence = owner.queued.empty() ? ++last_sequence_ : owner.sequence;
            owner.queued.emplace(run.id, &run);
        });
    }

    const ticket* next() noexcept override {
        const auto* first = by_running_.empty() ? nullptr : by_running_.begin()->second;
        return first != nullptr && first->running < cap_ ? first->queued.begin()->second : nullptr;
    }

    void dequeue(const ticket& run, bool admitted) noexcept override {
        update_tenant(run, [&](tenant& owner) {
            owner.queued.erase(run.id);
            if (admitted) {
                ++owner.running;
                owner.sequence = ++last_sequence_;
            }
        });
    }

    void finish(const ticket& run) noexcept override {
        update_tenant(run, [](tenant& owner) { --owner.running; });
    }

    const ticket* shed() noexcept override { return by_backlog_.rbegin()->second->queued.rbegin()->second; }

private:
    struct tenant {
        std::map<std::uint64_t, const ticket*> queued;
        std::size_t running = 0;
        std::uint64_t sequence = 0;
    };
    /// Tenants with something queued, sorted by a count and then by who was served longest ago.
    using tenant_index = std::map<std::pair<std::size_t, std::uint64_t>, const tenant*>;

    template <class Change>
    void update_tenant(const ticket& run, Change apply) {
        const auto entry = tenants_.try_emplace(run.settings->tenant).first;
        auto& owner = entry->second;
        by_running_.erase({owner.running, owner.sequence});
        by_backlog_.erase({owner.queued.size(), owner.sequence});
        apply(owner);
        if (!owner.queued.empty()) {
            by_running_.emplace(std::pair{owner.running, owner.sequence}, &owner);
            by_backlog_.emplace(std::pair{owner.queued.size(), owner.sequence}, &owner);
        } else if (owner.running == 0) {
            tenants_.erase(entry);
        }
    }

    std::size_t cap_;
    std::uint64_t last_sequence_ = 0;
    std::map<std::string, tenant> tenants_;
    tenant_index by_running_;
    tenant_index by_backlog_;
};

} // namespace

std::shared_ptr<scheduler> fair_share(std::size_t cap) {
    if (cap == 0) {
        throw std::invalid_argument{"a fair share's cap must be at least 1"};
    }
    return std::make_shared<fair_share_scheduler>(cap);
}

} // namespace cofferdam::schedulers
