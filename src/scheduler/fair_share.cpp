#include <cofferdam/scheduler.hpp>

#include <map>
#include <stdexcept>

namespace cofferdam::schedulers {
namespace {

class fair final : public scheduler {
public:
    explicit fair(std::size_t cap) : cap_(cap) {}

    void enqueue(const ticket& run) noexcept override {
        change(run, [&](tenant& owner) {
            // To the back of the line, so that coming and going wins nothing.
            owner.turn = owner.queued.empty() ? ++turns_ : owner.turn;
            owner.queued.emplace(run.id, &run);
        });
    }

    const ticket* next() noexcept override {
        const auto* first = by_claim_.empty() ? nullptr : by_claim_.begin()->second;
        return first != nullptr && first->running < cap_ ? first->queued.begin()->second : nullptr;
    }

    void dequeue(const ticket& run, bool admitted) noexcept override {
        change(run, [&](tenant& owner) {
            owner.queued.erase(run.id);
            if (admitted) {
                ++owner.running;
                owner.turn = ++turns_;
            }
        });
    }

    void finish(const ticket& run) noexcept override {
        change(run, [](tenant& owner) { --owner.running; });
    }

    const ticket* shed() noexcept override { return by_backlog_.rbegin()->second->queued.rbegin()->second; }

private:
    struct tenant {
        std::map<std::uint64_t, const ticket*> queued;
        std::size_t running = 0;
        std::uint64_t turn = 0;
    };
    /// Tenants with something queued, by a count and then by turn.
    using index = std::map<std::pair<std::size_t, std::uint64_t>, const tenant*>;

    template <class Change>
    void change(const ticket& run, Change apply) {
        const auto entry = tenants_.try_emplace(run.settings->tenant).first;
        auto& owner = entry->second;
        by_claim_.erase({owner.running, owner.turn});
        by_backlog_.erase({owner.queued.size(), owner.turn});
        apply(owner);
        if (!owner.queued.empty()) {
            by_claim_.emplace(std::pair{owner.running, owner.turn}, &owner);
            by_backlog_.emplace(std::pair{owner.queued.size(), owner.turn}, &owner);
        } else if (owner.running == 0) {
            tenants_.erase(entry);
        }
    }

    std::size_t cap_;
    std::uint64_t turns_ = 0;
    std::map<std::string, tenant> tenants_;
    index by_claim_;
    index by_backlog_;
};

} // namespace

std::shared_ptr<scheduler> fair_share(std::size_t cap) {
    if (cap == 0) {
        throw std::invalid_argument{"a fair share's cap must be at least 1"};
    }
    return std::make_shared<fair>(cap);
}

} // namespace cofferdam::schedulers
