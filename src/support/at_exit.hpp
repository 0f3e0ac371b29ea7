#pragma once

#include <utility>

namespace cofferdam {

/// Calls `action` when its scope ends, by any way.
template <class Action>
class at_exit {
public:
    explicit at_exit(Action action) : action_(std::move(action)) {}
    at_exit(const at_exit&) = delete;
    at_exit& operator=(const at_exit&) = delete;
    ~at_exit() { action_(); }

private:
    Action action_;
};

} // namespace cofferdam
