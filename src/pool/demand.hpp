#pragma once

#include <algorithm>
#include <cstddef>

namespace cofferdam {

/// The counts of one `container_group`, and how many more containers they call for.
struct demand {
    bool reusable = false;
    std::size_t waiting = 0;
    std::size_t starting = 0;
    std::size_t idle = 0;
    std::size_t leased = 0;
    std::size_t resetting = 0;
    std::size_t spares = 0; ///< How many to have beyond those that runs wait for.

    /// Containers that are ready or soon will be. A reset is far quicker than a start.
    [[nodiscard]] std::size_t supply() const { return starting + idle + resetting; }

    [[nodiscard]] std::size_t missing_for_runs() const { return waiting - std::min(waiting, supply()); }

    /// How many to start for waiting runs and spares together. A reusable container comes back after its run, so one
    /// that is in use still counts as a spare.
    [[nodiscard]] std::size_t missing_in_all() const {
        if (reusable) {
            return std::max(missing_for_runs(), spares - std::min(spares, supply() + leased));
        }
        return waiting + spares - std::min(waiting + spares, supply());
    }
};

} // namespace cofferdam
