#pragma once

#include "serve/parameters.hpp"
#include "serve/port_forward.hpp"
#include "serve/principal.hpp"

#include <cofferdam/runner.hpp>

#include <boost/asio/cancellation_signal.hpp>

#include <variant>

namespace cofferdam::serve {

/// The version of the protocol. It rises when a method or a parameter is added or changed.
inline constexpr int protocol_version = 6;

struct configuration {
    request options; ///< The default settings, which come from the command line.
    sandbox_options sandbox;
    std::shared_ptr<const principal> client = std::make_shared<local_principal>(request{}, false);
    std::string version;
    /// Takes a warning that no call is left to report.
    std::function<void(std::string_view)> warn = [](std::string_view) {};
    std::size_t max_line = SIZE_MAX;
    std::size_t max_input = SIZE_MAX; ///< This and `max_script` are the runner's limits, which clients are told.
    std::size_t max_script = SIZE_MAX;
    std::size_t max_calls = 4096;            ///< The limit on unanswered calls, and the limit on handles.
    std::size_t max_call_bytes = 1UL << 30U; ///< The limit on the total size of the unanswered calls.

    /// Returns what `rpc::request_from_json` does, and rejects a request that goes beyond the client's bounds.
    [[nodiscard]] request read_request(const boost::json::object& fields, rpc::field_names envelope) const;
};

/// The state of one client of `serve` or `batch`: its default settings, its sandboxes and its commands.
class session {
public:
    using object = std::variant<sandbox, running_command, process, port_forward>;

    /// A sandbox that the client has given a name, in place of getting a handle.
    struct named_sandbox {
        sandbox handle;
        request opened_with;
        bool has_run = false;
    };

    session(cofferdam::runner& commands, configuration settings)
        : runner(commands), config(std::move(settings)), defaults(config.options) {}
    session(const session&) = delete;
    session& operator=(const session&) = delete;
    virtual ~session() = default;

    /// Reads a request that has a command. One for a `sandbox` gets no defaults, since the sandbox supplies those.
    [[nodiscard]] request read_command(const parameters& params) const;
    /// Reads a request that has no command.
    [[nodiscard]] request read_template(const parameters& params) const;

    /// Runs `own`, which has no defaults yet, in the sandbox called `name`. If there is none, `own` opens it. Without a
    /// name, it gets a container of its own.
    void run(const std::string& name, request own, boost::asio::cancellation_slot slot,
             std::function<void(error_code, result)> done);
    /// Returns the template of a sandbox that `own` would open.
    [[nodiscard]] request template_for(const request& own) const;

    /// Rejects the call if there is none.
    [[nodiscard]] workspaces& store() const;

    /// Rejects a call that would add a handle, if the client holds too many.
    void require_room() const;
    /// Keeps the object until `release`, and returns its handle.
    std::uint64_t keep(object kept);
    /// Keeps a sandbox that has just opened. Returns its handle, and the id by which the client knows it.
    virtual std::pair<std::uint64_t, std::string> adopt(sandbox opened);
    /// Destroys the object, which closes a sandbox or a forward, and cancels a streamed command.
    virtual void release(std::uint64_t handle);
    /// As `release`, but does not ask a sandbox to close.
    void forget(std::uint64_t handle) { objects_.erase(handle); }
    /// Returns whether the handle has been given out and released.
    [[nodiscard]] bool is_released(std::uint64_t handle) const;
    /// Cancels every command and process to which the client has a handle.
    void cancel_commands();

    /// Returns the sandbox that the field `sandbox` names.
    sandbox& find_sandbox(const parameters& params);
    /// Returns the command or the process that the field `command` names.
    object& find_command(const parameters& params);

    cofferdam::runner& runner;
    const configuration config;
    request defaults; ///< The options, with the defaults of `initialize` on top.
    std::map<std::string, named_sandbox> named;
    bool answers_in_parts = false;

protected:
    std::map<std::uint64_t, object> objects_;

private:
    std::uint64_t last_handle_ = 0;
};

} // namespace cofferdam::serve
