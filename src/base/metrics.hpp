#pragma once

#include <cofferdam/stats.hpp>

#include <mutex>

namespace cofferdam {

void record(histogram& times, std::chrono::duration<double> time) noexcept;

/// A runner's statistics, which are written on its strand and read from any thread.
class metrics {
public:
    template <class Change>
    void update(Change change) {
        const std::lock_guard lock{mutex_};
        change(values_);
    }

    [[nodiscard]] stats snapshot() const {
        const std::lock_guard lock{mutex_};
        return values_;
    }

private:
    mutable std::mutex mutex_;
    stats values_;
};

} // namespace cofferdam
