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

void spare_cores::offer_to(semaphore& slots, const executor& loop) {
    if (slots.has_waiters() && waiting_.insert(&slots).second && waiting_.size() == 1) {
        spawn(loop, watch(), [this](const failure&) { waiting_.clear(); });
    }
}

awaitable<void> spare_cores::watch() {
    while (!waiting_.empty()) {
        const auto began = clock::now();
        const auto idle_before = total_idle_time();
        co_await sleep_for(std::chrono::milliseconds{50});
        // The kernel counts in steps of 10 ms, so most of a core is taken for a whole one.
        auto spare = idle_before.count() > 0
                         ? static_cast<int>(((total_idle_time() - idle_before) / (clock::now() - began)) + 0.25)
                         : 0;
        for (const auto each = spare / static_cast<int>(waiting_.size()); auto* slots : waiting_) {
            for (int given = 0; given <= each && spare > 0 && slots->has_waiters(); ++given, --spare) {
                slots->grant_next();
            }
        }
        std::erase_if(waiting_, [](const semaphore* slots) { return !slots->has_waiters(); });
    }
}

} // namespace cofferdam::service
