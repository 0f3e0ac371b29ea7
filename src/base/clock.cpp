#include "base/clock.hpp"

#include <algorithm>
#include <atomic>

namespace cofferdam {
namespace {

std::atomic<simulated_time*> installed_time{nullptr};

} // namespace

clock::time_point clock::now() noexcept {
    const auto* simulation = simulated_time::current();
    return simulation != nullptr ? simulation->now() : std::chrono::steady_clock::now();
}

clock::time_point after(std::chrono::milliseconds delay) {
    return clock::now() + std::min<std::chrono::milliseconds>(delay, std::chrono::years{100});
}

std::chrono::microseconds time_since(clock::time_point start) {
    return std::chrono::duration_cast<std::chrono::microseconds>(clock::now() - start);
}

simulated_time::simulated_time() {
    installed_time = this;
}

simulated_time::~simulated_time() {
    installed_time = nullptr;
}

simulated_time* simulated_time::current() noexcept {
    return installed_time;
}

} // namespace cofferdam
