#pragma once

#include "serve/methods.hpp"
#include "service/state.hpp"

namespace cofferdam::service {

/// The state of one client of /v1/rpc. Its handles to sandboxes are borrowed from the registry.
class client_session final : public serve::session {
public:
    /// The copies that a streamed command or a process brings back at its end.
    struct awaited_copies {
        explicit awaited_copies(tenant& owner) : held(owner.input_bytes) {}

        background_task packing;
        packed_copies packed;
        share_of_total held;
    };

    client_session(state& shared, std::shared_ptr<grant> caller, std::string caller_secret);

    /// Every session of the methods of `remote_methods` is one of this class.
    static client_session& of(serve::session& base) { return dynamic_cast<client_session&>(base); }

    std::pair<std::uint64_t, std::string> adopt(sandbox opened) override;
    /// Closes a sandbox only if this session has opened it, and it has not been detached.
    void release(std::uint64_t handle) override;
    /// Returns whether it has a handle to an open sandbox, or to a streamed command whose result it has not had.
    [[nodiscard]] bool has_live_handles();
    /// Returns the registry's entry for a sandbox, or null if that has ended.
    sandbox_registry::entry* entry_of(const sandbox& box);

    /// Cancels the session's streamed commands and closes its own sandboxes, and waits for both. It keeps the handles.
    awaitable<error_code> end_own_work();

    state& service;
    const std::shared_ptr<grant> key;
    const std::string secret;
    rpc::call_table* calls = nullptr;
    notifier changes; ///< Notified when a call ends.
    bool is_shut_down = false;
    std::size_t shutdowns = 0;              ///< How many of the calls in progress are `shutdown`.
    std::set<std::uint64_t> ended_commands; ///< Those whose results it has had.
    std::map<std::uint64_t, std::shared_ptr<awaited_copies>> copies; ///< By the commands' handles.

private:
    [[nodiscard]] bool owns(std::uint64_t handle);

    std::set<std::uint64_t> opened_;
};

/// Returns the methods for a client of a service. None reaches the server's folders or another tenant's work.
const serve::method_table& remote_methods();

// These return a method that takes archives in place of the server's paths.

/// For one that has a path `from`.
serve::method with_archive_in(serve::method local);
/// For one that has a folder `to`.
serve::method with_archive_out(serve::method local);
/// For one that takes a request with a command.
serve::method with_request_archives(serve::method local);
/// For `command.wait`. It also records that the command has ended.
serve::method with_awaited_archives(serve::method local);

/// Runs `work`, which answers `reply` unless it throws.
void answer_by(client_session& session, serve::call& reply, awaitable<void> work);

} // namespace cofferdam::service
