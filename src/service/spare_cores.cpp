#include "service/spare_cores.hpp"

#include <fstream>

#include <unistd.h>

namespace cofferdam::service {
namespace {

/// Returns how long all the cores together have been idle, or 0 if that is unknown.
std::chrono::duration<double> total_idle_time() {
    std::string label;
    std::array<double, 4> ticks{};
    std::ifstream{"/proc/stat"} >> label >> ticks[0] >> ticks[1] >> ticks[2] >> ticks[3];
    return std::chrono::duration<double>{ticks[3] / static_cast<double>(::sysconf(_SC_CLK_TCK))};
}

} // namespace

void spare_cores::offer_to(tenant& owner) {
    if (owner.code_slots.has_waiters() && waiting_.insert(&owner).second && waiting_.size() == 1) {
        spawn(runner_.get_executor(), watch(), [this](const failure&) { waiting_.clear(); });
    }
}

awaitable<void> spare_cores::watch() {
    // A program that waits for its turn or its container leaves a core idle only for now.
    const auto is_starting = [this] { return runner_.stats().containers.starting > 0; };
    while (!waiting_.empty()) {
        const auto began = clock::now();
        const auto idle_before = total_idle_time();
        const bool was_starting = is_starting();
        co_await sleep_for(std::chrono::milliseconds{50});
        const double idle_cores = (total_idle_time() - idle_before) / (clock::now() - began);
        // The kernel counts in steps of 10 ms, so most of a core is taken for a whole one.
        int spare = idle_before.count() == 0 || was_starting || is_starting() ? 0 : static_cast<int>(idle_cores + 0.25);
        for (const auto each = spare / static_cast<int>(waiting_.size()); auto* owner : waiting_) {
            auto& slots = owner->code_slots;
            for (int given = 0; given <= each && spare > 0 && slots.has_waiters() && owner->stats.queued == 0;
                 ++given) {
                slots.grant_next();
                --spare;
            }
        }
        std::erase_if(waiting_, [](const tenant* owner) { return !owner->code_slots.has_waiters(); });
    }
}

} // namespace cofferdam::service
