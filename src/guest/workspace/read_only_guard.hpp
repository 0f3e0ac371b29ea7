#pragma once

#include "guest/seccomp/supervisor.hpp"
#include "protocol/files.hpp"

#include <sys/types.h>

namespace cofferdam::guest {

/// Makes the writes to the copy of a read-only workspace fail as they do on a read-only mount. The copy itself must be
/// writable, since the guest fills it.
///
/// This is no security boundary. The host takes nothing back from such a copy, and fails a run that has changed it.
class read_only_guard final : public seccomp::call_handler {
public:
    /// `workspace` must be a mount of its own.
    explicit read_only_guard(const std::string& workspace);

    void add_rules(seccomp::filter_builder& filter, bool can_hold, const seccomp::call_secret& secret) override;
    std::optional<seccomp::call_answer> answer(const seccomp::held_call& call) override;

    /// Whether the file operation would change the workspace.
    [[nodiscard]] bool forbids(const protocol::file_request& operation) const;

private:
    dev_t device_ = 0;
};

} // namespace cofferdam::guest
