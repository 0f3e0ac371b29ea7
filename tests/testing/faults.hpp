#pragma once

#include "testing/rig.hpp"

namespace testing {

/// Returns options whose `docker` program is a wrapper script in `client_folder`. `cases` are the arms of a shell
/// `case` on the first argument, and run in that folder. Other calls go to the real client.
options with_client_script(const folder& client_folder, const std::string& cases);

/// A rig that checks for leaks after a fault. It serves one run when constructed, and records the descriptors and child
/// processes that this process then holds.
class recovery_rig : public rig {
public:
    /// Idle containers are removed at once, whatever `settings` say. `template_request` configures the runs that check
    /// that the runner works.
    explicit recovery_rig(const options& settings = test_options(), request template_request = {});

    /// Checks that the next run works, and that no container, child process or descriptor is left afterwards.
    void check_recovered();

private:
    /// Checks that one run works, then waits until the runner is idle and the engine has none of its containers.
    void run_once_and_drain();

    request template_request_;
    std::string list_containers_;
    std::string initial_resources_;
};

} // namespace testing
