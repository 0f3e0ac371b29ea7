#pragma once

#include "connection/output_log.hpp"
#include "connection/workspace_copier.hpp"
#include "runner/sandbox_impl.hpp"

namespace cofferdam::detail {

/// The way past the public classes.
struct impl_access {
    static const std::shared_ptr<runner_impl>& of(const runner& owner) { return owner.state_; }
    static const std::shared_ptr<sandbox_impl>& of(const cofferdam::sandbox& owner) { return owner.state_; }
    static request::settings& of(request& owner) { return owner.values_; }

    template <class Handle, class State, class... More>
    static Handle make(const std::shared_ptr<State>& state, More... more) {
        return Handle{state, state->home->io, std::move(more)...};
    }
};

/// One request on its way: validate, ask the gate, get a container or a lane of a sandbox's, execute.
/// But for its constructor and its constant members, on the strand.
class run : public std::enable_shared_from_this<run> {
public:
    enum class manner {
        buffered,
        streaming,
        background,
        on_files, ///< The request is from `describe_file_job`.
    };

    /// `within` is null for a run in a container of its own.
    run(std::shared_ptr<runner_impl> owner, const std::shared_ptr<sandbox_impl>& within, request asked, manner how);

    const std::shared_ptr<runner_impl> home;
    /// Weak, since a sandbox keeps its background processes.
    const std::weak_ptr<sandbox_impl> sandbox;
    const shared_operation op;

    /// Does not throw. The caller keeps the run and its sandbox alive.
    awaitable<void> perform();

    [[nodiscard]] std::uint64_t id() const { return id_; }
    [[nodiscard]] const request::settings& asked() const { return request_.values(); }
    [[nodiscard]] bool started() const { return started_; }
    [[nodiscard]] bool done() const { return done_; }
    [[nodiscard]] error_code error() const { return error_; }
    result& outcome() { return outcome_; }
    file_report& files() { return files_; }

    /// Null until the command is sent to a container.
    execution* command() { return execution_.get(); }
    /// The next output for a streaming reader: the command's, or the reason for a refusal.
    std::optional<chunk> take_output();
    /// Of a background process.
    [[nodiscard]] const output_log& log(stream which) const { return logs_[static_cast<std::size_t>(which)]; }

    /// `wake` hears of the next output, the next input taken, the start and the end.
    void watch(const shared_event& wake) { watchers_.add(wake); }

private:
    awaitable<void> alone();
    awaitable<void> inside(sandbox_impl& shared);
    awaitable<bool> pass_gate();
    void record_failure(const failure& thrown);
    void explain_by(sandbox_impl& shared);

    // What happens in the container; in execute.cpp.
    awaitable<void> execute(const pool_key& key);
    awaitable<void> work(const pool_key& key);
    workspace_copier::errand errand();
    awaitable<void> bring_changes_back(workspace_copier& carrier);
    awaitable<void> execute_command(const pool_key& key, bool more);
    awaitable<file_outcome> transfer(file_order order, bool more);
    channel& next_channel();
    execution::plan make_plan(bool more);
    void note_start(const pool_key& key);

    awaitable<void> wind_up();
    void tell(run_event::kind what) const;

    /// Only until the gate is asked.
    request::settings& settings() { return impl_access::of(request_); }

    request request_;
    manner manner_;
    std::uint64_t id_ = 0;
    clock::time_point submitted_ = clock::now();

    std::optional<container_lease> tenure_;
    pool::condition condition_ = pool::condition::untouched;
    std::unique_ptr<channel> lane_;
    /// For a command in a shell: what it has over the shell's own.
    std::optional<protocol::command> in_shell_;
    std::unique_ptr<execution> execution_;
    std::array<output_log, 2> logs_{output_log{0}, output_log{0}};
    bool refusal_unread_ = false;
    bool workspace_travels_ = false;

    bool started_ = false;
    bool done_ = false;
    error_code error_;
    result outcome_;
    file_report files_;
    watchers watchers_;
};

/// Performs `one`, and keeps it and `within` alive meanwhile.
awaitable<void> perform_detached(std::shared_ptr<run> one, std::shared_ptr<sandbox_impl> within);

/// Waits until `one` has started, or ended without, and passes the cancellation of `op` on to it meanwhile.
/// Gives the error for the operation that starts it.
awaitable<error_code> await_start(run& one, operation& op);

// What the runner's operations and a sandbox's share.
void begin_run(const std::shared_ptr<runner_impl>& home, const std::shared_ptr<sandbox_impl>& within, request asked,
               handler<result> done);
void begin_streaming(const std::shared_ptr<runner_impl>& home, const std::shared_ptr<sandbox_impl>& within,
                     request asked, handler<running_command> done);
/// Afterwards `one` still has its whole result.
void begin_file_job(const std::shared_ptr<run>& one, handler<file_report> done);

} // namespace cofferdam::detail
