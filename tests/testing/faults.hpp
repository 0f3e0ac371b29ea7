#pragma once

#include "testing/rig.hpp"

namespace testing {

/// A script stands before `docker`. `cases` are arms of a `case` on the first argument, which run in `home`. Other
/// calls go to the real client.
options with_client(const folder& home, const std::string& cases);

/// A rig that has served one run, and knows what this process held after that.
class recovering : public rig {
public:
    /// Idle containers are removed at once, whatever `settings` say. `model` is for the runs that prove it works.
    explicit recovering(const options& settings = test_options(), request::settings model = {});

    /// The next run works; and afterwards no container, child process or descriptor is left.
    void check_recovered();

private:
    void prove_and_empty();

    request::settings model_;
    std::string list_containers_;
    std::string held_;
};

} // namespace testing
