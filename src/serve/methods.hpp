#pragma once

#include "serve/call.hpp"
#include "serve/session.hpp"

#include <span>

namespace cofferdam::serve {

/// One method of the protocol. docs/reference/serve.md describes them all.
struct method {
    enum class kind {
        ordinary,
        takes_request, ///< It also has the fields of a request.
        needs_trust,   ///< It reaches the host's files or ports, the store or the engine's images and networks.
        frees,         ///< It ends other work or goes with that, so it is accepted even at the limit of calls.
    };

    std::string_view name;
    /// Either throws `std::invalid_argument` or `rpc::call_error`, or answers `reply` now or later.
    void (*perform)(session& state, const parameters& params, call& reply);
    std::vector<std::string_view> fields; ///< Any other field is refused.
    kind type = kind::ordinary;
};

std::vector<method> runner_methods();
std::vector<method> command_methods();
std::vector<method> sandbox_methods();
std::vector<method> workspace_methods();

} // namespace cofferdam::serve
