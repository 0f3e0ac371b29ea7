#pragma once

#include "testing/rig.hpp"

namespace testing {

/// A rig with an open sandbox.
class leased : public rig {
public:
    explicit leased(request model = fresh(""), const sandbox_options& limits = {}, options settings = test_options(),
                    std::shared_ptr<policy::gate> gate = policy::allow_all());

    pending begin_inside(request asked);
    pending inside(request asked) { return finish(begin_inside(std::move(asked))); }
    /// The stdout of a script that must succeed.
    std::string says(std::string script);
    /// In the shell "main".
    pending type(std::string script) { return inside(fresh(std::move(script)).shell("main")); }
    /// Waits until a script succeeds.
    void until_true(const std::string& script);

    sandbox box;
};

} // namespace testing
