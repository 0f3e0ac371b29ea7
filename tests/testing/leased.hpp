#pragma once

#include "testing/rig.hpp"

namespace testing {

/// A rig with an open sandbox.
class sandbox_rig : public rig {
public:
    explicit sandbox_rig(request template_request = fresh(""), const sandbox_options& limits = {},
                         options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all());

    outcome_ptr begin_in_sandbox(request req);
    outcome_ptr run_in_sandbox(request req) { return finish(begin_in_sandbox(std::move(req))); }
    /// The stdout of a script that must succeed.
    std::string sandbox_stdout(std::string script);
    /// In the shell "main".
    outcome_ptr run_in_shell(std::string script) { return run_in_sandbox(fresh(std::move(script)).shell("main")); }
    /// Waits until a script succeeds.
    void until_true(const std::string& script);

    sandbox test_sandbox;
};

} // namespace testing
