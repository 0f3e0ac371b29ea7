#pragma once

#include "runner/sandbox_impl.hpp"

namespace cofferdam::detail {

/// Opens a copy of `parent`, and puts its handle in `handle`. This is the body of a `start_operation`.
awaitable<error_code> open_fork(operation& op, sandbox& handle, std::shared_ptr<sandbox_impl> parent,
                                std::string approval_token);

} // namespace cofferdam::detail
