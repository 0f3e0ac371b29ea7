#include "testing/leased.hpp"

namespace testing {

leased::leased(request model, const sandbox_options& limits, options settings, std::shared_ptr<policy::gate> gate)
    : rig(std::move(settings), std::move(gate)),
      box(get<sandbox>(runner.async_open(std::move(model), limits)).alone()) {
    REQUIRE(box.error() == "");
}

pending leased::begin_inside(request asked) {
    return begin_deferred(box.async_run(std::move(asked)));
}

std::string leased::says(std::string script) {
    return stdout_of(inside(fresh(std::move(script))));
}

void leased::until_true(const std::string& script) {
    says("until " + script + "; do sleep .01; done");
}

} // namespace testing
