#pragma once

// One pair of runs for each thing that docs/reference/clean.md says a command can leave.

#include "testing/rig.hpp"

#include <span>

namespace testing {

/// A script that leaves something, and a script of another tenant that looks for it.
struct run_pair {
    enum class defence {
        denied,   ///< `plant` fails.
        restored, ///< The container is as before, and serves the next run.
        verified, ///< The next run gets another container, unless the kernel has already undone the change.
    };

    std::string name;
    defence expected;
    std::string step; ///< The guest's step that this pair depends on, if it can be turned off.
    std::string plant;
    std::string look; ///< It prints the same in every new container.
    /// Changes the requests for both scripts.
    std::function<request(request)> adapt = [](request req) { return req; };
    /// Whether `look` is sure to see the change in the run that makes it. The kernel may undo some by itself.
    bool always_visible = true;
};

std::span<const run_pair> run_pairs();

/// Returns the request for one of the pair's scripts. In it, `py CODE` runs Python with the usual modules imported.
request pair_request(const run_pair& pair, const std::string& script);

/// Runs the pair. Returns what went wrong, or an empty string.
std::string find_leak(rig& fixture, const run_pair& pair);

/// Has a run pass a secret through the guest in every way. Returns whether the guest's memory still has it afterwards.
bool guest_remembers_run(rig& fixture);

} // namespace testing
