#pragma once

#include <chrono>
#include <functional>

namespace cofferdam {

/// The clock of every deadline in the library: the steady clock, unless a test has installed a `simulated_time`.
struct clock {
    using duration = std::chrono::steady_clock::duration;
    using time_point = std::chrono::steady_clock::time_point;

    static time_point now() noexcept;
};

/// The deadline of a wait that has none.
inline constexpr auto never = clock::time_point::max();

/// Returns the time that is `delay` from now, without overflow.
clock::time_point after(std::chrono::milliseconds delay);

/// Returns the time since `start`, in the unit of `result`'s durations.
std::chrono::microseconds time_since(clock::time_point start);

/// Lets a test move the clock. While an object of this class exists, it supplies the time and the waits of the whole
/// process, and `offload` does its work in place, so that a single-threaded test is repeatable.
class simulated_time {
public:
    simulated_time(const simulated_time&) = delete;
    simulated_time& operator=(const simulated_time&) = delete;
    virtual ~simulated_time();

    /// Returns null outside such a test.
    static simulated_time* current() noexcept;

    [[nodiscard]] virtual clock::time_point now() const noexcept = 0;
    /// Calls `action` once the clock has reached `time`, and never inside this call.
    virtual void call_at(clock::time_point time, std::function<void()> action) = 0;

protected:
    simulated_time();
};

} // namespace cofferdam
