#include "testing/sandbox_rig.hpp"

namespace testing {

sandbox_rig::sandbox_rig(request template_request, const sandbox_options& limits, options settings,
                         std::shared_ptr<policy::gate> gate)
    : rig(std::move(settings), std::move(gate)),
      test_sandbox(get<sandbox>(runner.async_open(std::move(template_request), limits)).take_value()) {
    REQUIRE(test_sandbox.error() == "");
}

outcome_ptr sandbox_rig::begin_in_sandbox(request req) {
    return begin_deferred(test_sandbox.async_run(std::move(req)));
}

std::string sandbox_rig::sandbox_stdout(std::string script) {
    return stdout_of(run_in_sandbox(fresh(std::move(script))));
}

void sandbox_rig::until_true(const std::string& script) {
    sandbox_stdout("until " + script + "; do sleep .01; done");
}

} // namespace testing
