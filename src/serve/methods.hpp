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
    std::function<void(session& state, const parameters& params, call& reply)> perform;
    std::vector<std::string_view> fields; ///< Any other field is refused.
    kind type = kind::ordinary;
};

using method_table = std::map<std::string_view, method>;

method_table table_of(std::initializer_list<std::vector<method>> groups);

/// Returns the methods for a client on the standard streams, which are those of the groups below.
const method_table& local_methods();

std::vector<method> runner_methods();
std::vector<method> command_methods();
std::vector<method> sandbox_methods();
std::vector<method> workspace_methods();

/// Answers with a handle to a sandbox, and its id.
void answer_with_sandbox(const call& reply, std::uint64_t handle, std::string_view id);

} // namespace cofferdam::serve
