#pragma once

#include "connection/multiplexer.hpp"
#include "runner/container_lease.hpp"
#include "runner/networking.hpp"
#include "runner/shell_lines.hpp"

namespace cofferdam::detail {

/// A sandbox. It opens when it is first needed. But for its constructor and its constant members, on the strand.
///
/// No coroutine of its own waits while it is open, so that an idle one is no work for the executor, unless it has a
/// tunnel.
class sandbox_impl : public std::enable_shared_from_this<sandbox_impl> {
public:
    sandbox_impl(std::shared_ptr<runner_impl> owner, request model, const sandbox_options& limits);

    const std::shared_ptr<runner_impl> home;
    const request::settings given; ///< The model, before its workspace was resolved.

    /// While one lives the sandbox is not idle. A draining shutdown waits for those that are `work`.
    class activity {
    public:
        activity(std::shared_ptr<sandbox_impl> in, bool work);
        activity(const activity&) = delete;
        activity& operator=(const activity&) = delete;
        ~activity();

    private:
        std::shared_ptr<sandbox_impl> in_;
        bool work_;
    };

    /// Checks the model and looks at its workspace, unless that is done. Starts nothing.
    awaitable<void> prepare();
    /// After `prepare`. A failure leaves it unopened, for the next caller to try.
    awaitable<void> ensure_open(operation& op);

    /// 0 until it opens.
    [[nodiscard]] std::uint64_t id() const { return id_; }
    [[nodiscard]] const request::settings& model() const { return model_; }
    [[nodiscard]] std::chrono::milliseconds lifetime() const { return limits_.lifetime; }

    // These need it to have been opened.
    [[nodiscard]] const pool_key& key() const { return tenure_->key(); }
    [[nodiscard]] std::shared_ptr<workspace_copier> carrier() const { return carrier_; }
    [[nodiscard]] bool broken() const { return lanes_->broken(); }
    std::unique_ptr<channel> open_lane();
    /// Notices a container that has been lost, perhaps for `cause`.
    void check_health(const std::string& cause);

    /// Null if it has none.
    [[nodiscard]] std::shared_ptr<network::tunnel> tunnel() const { return tunnel_; }
    shell_lines& shells() { return shells_; }
    /// Of the opening, for the first result.
    std::string take_warning() { return std::exchange(opening_.warning, {}); }

    void remember(std::shared_ptr<run> process);
    [[nodiscard]] const std::vector<std::shared_ptr<run>>& processes() const { return processes_; }

    /// Why it can no longer be used.
    [[nodiscard]] const std::optional<failure>& ended() const { return ended_; }
    void throw_if_ended() const;

    /// After an activity: closes it if a draining shutdown has waited for that.
    void notice_shutdown();

    awaitable<sync_report> sync(operation& op);
    /// Does nothing if it has ended.
    void begin_close(errc code, const std::string& why);
    /// Gives the error of the closing, and the last sync.
    awaitable<std::pair<error_code, sync_report>> await_closed(operation& op);

private:
    enum class state { unopened, opening, open, closed };

    void on_shutdown(shutdown_mode mode);
    void check_limits();
    static awaitable<void> open(std::shared_ptr<sandbox_impl> self);
    static awaitable<void> close(std::shared_ptr<sandbox_impl> self);
    /// Of a travelling workspace, which background processes may have changed. Gives an error, or nothing.
    awaitable<std::string> bring_changes_back(bool closing);
    awaitable<void> give_back(bool stopped);

    sandbox_options limits_;
    const shared_operation op_; ///< Of the opening.

    request::settings model_;
    bool prepared_ = false;
    std::optional<host_folder> workspace_;

    state state_ = state::unopened;
    std::uint64_t id_ = 0;
    std::optional<container_lease> tenure_;
    std::shared_ptr<multiplexer> lanes_;
    std::shared_ptr<network::tunnel> tunnel_;
    std::shared_ptr<workspace_copier> carrier_; ///< Null unless its workspace travels.
    result opening_;
    std::optional<failure> open_failure_;
    watchers watchers_;

    shell_lines shells_;
    std::vector<std::shared_ptr<run>> processes_;
    std::size_t activities_ = 0;
    std::size_t work_ = 0;
    clock::time_point last_active_;
    clock::time_point end_of_life_;
    bool syncing_ = false;

    std::optional<failure> ended_;
    error_code close_error_;
    sync_report last_sync_;
};

} // namespace cofferdam::detail
