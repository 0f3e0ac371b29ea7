// The schedulers that only put the queue in an order.

#include <cofferdam/scheduler.hpp>

#include <set>
#include <tuple>

namespace cofferdam::schedulers {
namespace {

struct older {
    bool operator()(const ticket* a, const ticket* b) const { return a->id < b->id; }
};

struct more_urgent {
    bool operator()(const ticket* a, const ticket* b) const {
        return std::tie(b->settings->priority, a->id) < std::tie(a->settings->priority, b->id);
    }
};

template <class Before>
class ordered final : public scheduler {
public:
    void enqueue(const ticket& run) noexcept override { queue_.insert(queue_.end(), &run); }
    const ticket* next() noexcept override { return queue_.empty() ? nullptr : *queue_.begin(); }
    void dequeue(const ticket& run, bool /*admitted*/) noexcept override { queue_.erase(&run); }
    const ticket* shed() noexcept override { return *queue_.rbegin(); }

private:
    std::set<const ticket*, Before> queue_;
};

} // namespace

std::shared_ptr<scheduler> first_come_first_served() {
    return std::make_shared<ordered<older>>();
}

std::shared_ptr<scheduler> by_priority() {
    return std::make_shared<ordered<more_urgent>>();
}

} // namespace cofferdam::schedulers
