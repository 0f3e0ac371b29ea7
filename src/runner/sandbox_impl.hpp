#pragma once

#include "base/text.hpp"
#include "connection/multiplexer.hpp"
#include "connection/workspace_copier.hpp"
#include "runner/container_lease.hpp"

#include <set>

namespace cofferdam::detail {

/// What a fork starts from.
struct fork_origin {
    pool_key key;       ///< Its image is from `image_store::save_for_fork`, if the engine has images.
    std::string mounts; ///< From `save_mounts`.
};

/// The state of one `sandbox`: a leased container that many runs share. It opens when it is first needed.
///
/// No coroutine waits while it is open, so an idle sandbox does not keep the executor running unless it has a network
/// tunnel. The members that watch its limits and its usage are in sandbox_watch.cpp.
///
/// Thread safety: call only on the runner's strand. The constructor and const members are safe anywhere.
class sandbox_impl : public std::enable_shared_from_this<sandbox_impl> {
public:
    /// Keeps a sandbox from counting as idle for as long as the object lives.
    class activity {
    public:
        enum class kind {
            work,     ///< A command or a file operation. A draining shutdown waits for it.
            snapshot, ///< A snapshot or a fork. A draining shutdown waits for it too.
            waiting,  ///< A caller who only reads or waits.
        };

        /// Does nothing if `sandbox` is null.
        activity(std::shared_ptr<sandbox_impl> sandbox, kind type);
        activity(const activity&) = delete;
        activity& operator=(const activity&) = delete;
        ~activity();

        /// If this work has come while an `exclusive_use` was waiting, lets that go first for a while.
        awaitable<void> wait_for_turn(operation& op);

    private:
        std::shared_ptr<sandbox_impl> sandbox_;
        kind type_;
        std::optional<clock::time_point> held_until_; ///< Set while the work is held back.
    };

    /// The sole use of an open sandbox's container, so that the engine may pause it. While an object has that, no
    /// command, file operation or sync is in progress, new ones wait, and so does closing. Spawned processes live on.
    class exclusive_use {
    public:
        /// The sandbox must outlive this object.
        explicit exclusive_use(sandbox_impl& sandbox) : sandbox_(sandbox) {}
        exclusive_use(const exclusive_use&) = delete;
        exclusive_use& operator=(const exclusive_use&) = delete;
        ~exclusive_use();

        /// Waits until the sandbox has no work in progress, and holds later work back meanwhile. Throws after
        /// `options::snapshot_timeout`, and if the sandbox ends first.
        awaitable<void> acquire(operation& op);
        /// Says that the guest may not answer from now on.
        void expect_pause() { sandbox_.multiplexer_->set_paused(true); }

    private:
        sandbox_impl& sandbox_;
        bool holds_work_back_ = false;
        std::optional<async_lock> sync_lock_;
    };

    /// How long the guest has to stop a job. A sandbox has much to lose, and other commands may keep its guest busy.
    static constexpr std::chrono::seconds guest_timeout{3};

    sandbox_impl(std::shared_ptr<runner_impl> owner, request template_request, const sandbox_options& limits);

    const std::shared_ptr<runner_impl> runner;
    const std::string id = random_name(32);
    const request original_template; ///< The template request as the user gave it.
    const request command_defaults;  ///< The part of it that commands inherit.

    /// The persistent shells, or the interpreters.
    struct residents {
        async_mutex mutex;           ///< Locked by the name of one.
        std::set<std::string> alive; ///< Those that were alive after their last commands.
    } shells, interpreters;

    /// Throws if a shutdown allows the sandbox no new operation.
    void throw_if_shut_down() const;
    void throw_if_ended() const;
    /// Validates the template request and resolves its workspace, unless that is done. It starts nothing.
    awaitable<void> prepare();
    /// The template request with its workspace resolved. Valid after `prepare`.
    [[nodiscard]] const request::settings& resolved_template() const { return resolved_template_; }
    /// Asks the policy about an action of this sandbox, after `prepare`. Throws `errc::refused`.
    awaitable<void> pass_gate(operation& op, policy::action what, std::string operand, std::string approval_token);
    /// Takes the place of `prepare` for a sandbox that is to open as a copy of `parent`.
    void become_fork(const sandbox_impl& parent, fork_origin origin);
    /// Gets a container, after `prepare`. A failure leaves the sandbox unopened, for the next caller to try again.
    /// It also waits for the end of an `exclusive_use`. The gate gets `approval_token` and the template's.
    awaitable<void> ensure_open(operation& op, std::string approval_token = {});

    [[nodiscard]] std::chrono::milliseconds lifetime() const { return limits_.lifetime; }
    [[nodiscard]] const sandbox_options& limits() const { return limits_; }

    // These may be used once the sandbox has opened.
    [[nodiscard]] const pool_key& key() const { return lease_->key(); }
    [[nodiscard]] const std::string& container_name() const { return lease_->connection()->name(); }
    [[nodiscard]] workspace_copier* copier() const { return copier_.get(); }
    [[nodiscard]] std::shared_ptr<network::tunnel> tunnel() const { return tunnel_; }
    [[nodiscard]] bool container_lost() const { return multiplexer_->broken(); }
    [[nodiscard]] multiplexer& link() const { return *multiplexer_; }
    /// Says that bytes have passed through a port, which is as good as an operation for the idle timeout.
    void note_traffic() { last_active_ = clock::now(); }
    /// Returns a channel for one job. Throws if the sandbox has ended.
    std::unique_ptr<channel> open_channel();
    /// Returns the context for a job of the sandbox's own, which `op` can stop.
    [[nodiscard]] job_context context_for(operation& op) const;
    /// Brings the container's copy of the workspace up to date, if it has one.
    awaitable<void> push_workspace(operation& op);
    /// Returns the new content for a snapshot's `saved_home_file`, or nothing if that is right as it is.
    awaitable<std::optional<std::string>> home_for_snapshot(operation& op);
    /// Keeps those of `warnings` that concern the whole sandbox, for the next command's result or else for the closing.
    void keep_warnings(const std::vector<run_warning>& warnings);
    /// Returns those, and the warnings of the opening, once.
    std::vector<run_warning> take_warnings() { return std::exchange(unreported_.warnings, {}); }

    /// Registers a run that will fetch files after its command. When the sandbox closes, it calls `stop` and waits a
    /// while for `end_pending_fetch`.
    void begin_pending_fetch(std::uint64_t run_id, std::function<void()> stop) {
        pending_fetches_[run_id] = std::move(stop);
    }
    void end_pending_fetch(std::uint64_t run_id);
    /// As `open_channel`, but it also works while a closing sandbox waits for the run's pending fetch.
    std::unique_ptr<channel> open_channel_for_fetch(std::uint64_t run_id);

    /// Shows the scheduler the result of one of the sandbox's runs.
    void report_result(const result& outcome);

    void add_process(std::shared_ptr<run> process);
    [[nodiscard]] const std::vector<std::shared_ptr<run>>& processes() const { return processes_; }

    /// Brings a copied workspace's changes back and stores a stored one's, while processes go on running.
    awaitable<sync_report> sync(operation& op);

    /// Why the sandbox can no longer be used, or nothing while it can.
    [[nodiscard]] const std::optional<failure>& end_reason() const { return end_reason_; }
    /// Starts closing in the background. Does nothing if the sandbox has ended.
    void begin_close(sandbox_end cause, const std::string& reason);
    /// Closes the sandbox if its container has gone. `cause` says why, if the caller knows.
    void close_if_lost(const std::string& cause);
    /// Closes the sandbox if a draining shutdown has been waiting for its last command.
    void close_if_drained();
    /// Returns the error of the closing, and puts the last sync in `report`.
    awaitable<error_code> wait_until_closed(operation& op, sync_report& report);
    awaitable<sandbox_report> wait_for_end(operation& op);
    awaitable<sandbox_usage> measure_usage(operation& op);

private:
    enum class state { unopened, opening, open, closed };

    void set_state(state next);
    void on_shutdown(shutdown_mode mode);
    void check_time_limits();
    /// Closes the sandbox, unless its processes have been working while no operation was in progress.
    static awaitable<void> close_unless_working(std::shared_ptr<sandbox_impl> self);
    [[nodiscard]] std::uint64_t total_process_output() const;
    /// Asks the guest for the usage now and then, which also shows a container that has gone.
    void poll_usage();
    void on_news_from_guest();
    /// Ends every process, and has the guest report the jobs' ends and the last usage.
    awaitable<void> halt_processes();
    /// Tells the observer and the audit log.
    awaitable<void> announce(run_event::kind stage);

    static awaitable<void> open(std::shared_ptr<sandbox_impl> self);
    awaitable<void> lease_container();
    /// Gives the new container the folders of a fork's parent, or a snapshot's home folder.
    awaitable<void> restore_folders();
    awaitable<void> release_fork_image();
    static awaitable<void> close(std::shared_ptr<sandbox_impl> self);
    awaitable<void> close_container();
    awaitable<void> wait_for_pending_fetches();
    /// `link` gets the channel of each job, and must outlive the result.
    copy_context copy_context_for(operation& op, std::unique_ptr<channel>& link);
    /// Returns why not all changes to a copied workspace came back, or an empty string.
    awaitable<std::string> pull_workspace(pull_mode mode);
    awaitable<void> release_lease(container_state container, bool processes_stopped);

    sandbox_options limits_;
    const shared_operation opening_op_;
    request::contents resolved_template_;
    bool prepared_ = false;
    std::optional<host_folder> workspace_;
    std::optional<fork_origin> origin_;
    bool has_run_a_job_ = false; ///< Whether the opening has used the container.

    state state_ = state::unopened;
    notifier state_changes_;
    std::uint64_t work_id_ = 0;
    std::string opening_token_; ///< The approval token of whoever has caused the present attempt to open.
    result unreported_;         ///< Only its `warnings` are used.
    std::optional<failure> open_failure_;
    std::optional<container_lease> lease_;
    std::shared_ptr<multiplexer> multiplexer_;
    std::shared_ptr<network::tunnel> tunnel_;
    std::shared_ptr<workspace_copier> copier_; ///< Null unless the workspace is copied.
    std::vector<std::shared_ptr<run>> processes_;
    std::map<std::uint64_t, std::function<void()>> pending_fetches_; ///< How to stop each such run, by its id.

    std::size_t activities_ = 0;
    std::size_t work_activities_ = 0;
    std::size_t held_activities_ = 0; ///< Those of them that are held back.
    std::size_t snapshot_activities_ = 0;
    std::size_t waiting_uses_ = 0;    ///< How many `exclusive_use` objects are waiting.
    clock::time_point waiting_since_; ///< Since when they have waited without any of them getting its turn.
    bool in_exclusive_use_ = false;
    clock::time_point last_active_;
    clock::time_point opened_at_;
    clock::time_point last_poll_;
    clock::time_point end_of_life_;
    std::uint64_t process_output_seen_ = 0;

    async_mutex sync_mutex_;
    std::optional<failure> end_reason_;
    sandbox_report report_; ///< Its `usage` is kept up to date.
    error_code close_error_;
    sync_report last_sync_;
};

/// Sets `handle` to a sandbox that has opened, or else has failed to for `cause`. Returns the error code.
error_code hand_over(const std::shared_ptr<sandbox_impl>& impl, const std::optional<failure>& cause, sandbox& handle);

} // namespace cofferdam::detail
