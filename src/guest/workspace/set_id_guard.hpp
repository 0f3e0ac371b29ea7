#pragma once

#include "guest/seccomp/supervisor.hpp"

namespace cofferdam::guest {

/// Keeps commands from making set-user-id and set-group-id files, which in a mounted workspace would give every account
/// of the host the rights of the workspace's owner.
///
/// Creating a file with such a mode fails. A `chmod` that asks for one is done by the guest, which drops those bits
/// unless the file is a folder. So archives still unpack, and shared folders keep working.
class set_id_guard final : public seccomp::call_handler {
public:
    void add_rules(seccomp::filter_builder& filter, bool can_hold, const seccomp::call_secret& secret) override;
    std::optional<seccomp::call_answer> answer(const seccomp::held_call& call) override;

private:
    seccomp::call_secret secret_{};
};

} // namespace cofferdam::guest
