#pragma once

#include "testing/rig.hpp"

namespace testing {

/// A script stands before `docker`. `cases` are arms of a `case` on the first argument, which run in `client_folder`.
/// Other calls go to the real client.
options with_client_script(const folder& client_folder, const std::string& cases);

/// A rig that has served one run, and knows what this process held after that.
class recovery_rig : public rig {
public:
    /// Idle containers are removed at once, whatever `settings` say. `template_settings` is for the runs that prove it
    /// works.
    explicit recovery_rig(const options& settings = test_options(), request::settings template_settings = {});

    /// The next run works; and afterwards no container, child process or descriptor is left.
    void check_recovered();

private:
    void run_once_and_drain();

    request::settings template_settings_;
    std::string list_containers_;
    std::string initial_resources_;
};

} // namespace testing
