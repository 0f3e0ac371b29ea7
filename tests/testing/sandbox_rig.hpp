#pragma once

#include "testing/rig.hpp"

namespace testing {

/// A rig with an open sandbox.
class sandbox_rig : public rig {
public:
    /// Opens `test_sandbox` with the settings of `template_request`. The test fails if the sandbox does not open.
    explicit sandbox_rig(request template_request = fresh(""), const sandbox_options& limits = {},
                         options settings = test_options(), std::shared_ptr<policy::gate> gate = policy::allow_all());

    /// Starts a command in the sandbox, without waiting for it.
    outcome_ptr begin_in_sandbox(request req);
    /// Runs a command in the sandbox, and waits for it.
    outcome_ptr run_in_sandbox(request req) { return finish(begin_in_sandbox(std::move(req))); }
    /// Runs a script in the sandbox, and returns its stdout. The script must succeed.
    std::string sandbox_stdout(std::string script);
    /// Runs a script in the sandbox's persistent shell "main", and waits for it.
    outcome_ptr run_in_shell(std::string script) { return run_in_sandbox(fresh(std::move(script)).shell("main")); }
    /// Repeats a script in the sandbox until it succeeds.
    void until_true(const std::string& script);

    sandbox test_sandbox;
};

} // namespace testing
