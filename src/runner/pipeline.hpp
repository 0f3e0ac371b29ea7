#pragma once

#include "runner/jobs/job.hpp"

namespace cofferdam::detail {

/// Takes a run from its submission to its result. It does not throw: every failure ends up in `current`.
///
/// The run's sink, its target and its job are chosen once, in submit.cpp, so nothing here depends on their kinds.
awaitable<void> perform_run(std::shared_ptr<run> current, std::shared_ptr<exec_target> target,
                            std::shared_ptr<job> work);

} // namespace cofferdam::detail
