#pragma once

#include "base/log.hpp"
#include "base/metrics.hpp"
#include "connection/container_starter.hpp"
#include "pool/container_group.hpp"
#include "pool/removal_retry_queue.hpp"

namespace cofferdam {

/// What is known of a container that a run gives back.
enum class container_state {
    unused,       ///< No job was sent to it.
    between_jobs, ///< The guest has reported the end of every job.
    unknown,      ///< It must be removed.
};

/// Starts, lends, resets and removes containers. A start belongs to a key and not to a run: a run takes the first
/// container that is ready, and a run that is cancelled does not have to wait for the engine.
class pool : public std::enable_shared_from_this<pool> {
public:
    struct limits {
        std::size_t containers = 0; ///< In any state.
        std::size_t starting = 0;
    };

    /// How far a `prewarm` has come.
    struct prewarm_status {
        std::size_t ready = 0;
        std::size_t requested = 0;
        std::uint64_t total_started = 0;
        bool pool_full = false;
        std::optional<failure> start_failure;
    };

    pool(executor strand, const options& config, limits max, std::shared_ptr<metrics> statistics);

    /// Queues `claim` for a container of `key`.
    void request(container_claim& claim, const pool_key& key);
    /// Ends the claim's wait, or takes its container back. Does nothing for a claim that has neither.
    void release(container_claim& claim, container_state state);

    /// Whether a run would get a container of `key` without waiting for a start or for another run.
    [[nodiscard]] bool has_free(const pool_key& key) const;

    /// Whether `key` has a container in any state, or one of its image is being removed.
    [[nodiscard]] bool has_any(const pool_key& key) const;

    /// From now on keeps `count` containers of `key` ready.
    void prewarm(const pool_key& key, std::size_t count);
    [[nodiscard]] prewarm_status status_of(const pool_key& key) const;

    /// Records that the name `image` has come to mean another image. The containers of the earlier one are replaced:
    /// idle ones at once, and the others when they become free.
    void replace_image(const std::string& image);

    /// Removes every container as it becomes free, and starts no more spares. Call it when no run is left.
    void close();
    [[nodiscard]] bool empty() const { return counts_.total() == 0; }

    /// The containers whose removal the engine has not confirmed. They count towards no limit.
    removal_retry_queue& unconfirmed_removals() { return *retry_queue_; }

    /// Notified after every change.
    notifier& changes() { return changes_; }

private:
    struct pending_removal {
        std::shared_ptr<cofferdam::engine> engine;
        std::shared_ptr<guest_connection> connection;
        std::multiset<std::string>::iterator image; ///< In `images_in_removal_`.
    };

    container_group& group_for(const pool_key& key);
    void take_over_prewarm(container_group& group);
    [[nodiscard]] bool full() const { return counts_.total() >= max_.containers; }
    [[nodiscard]] bool too_old(const guest_connection& connection) const {
        return connection.age() >= config_.lifetime;
    }

    // These are in adoption.cpp.
    static std::optional<pool_key> family_of(pool_key key);
    /// Moves a container that has never served a run to the reusable `group`, or else learns that spares are wanted.
    void adopt_spare(container_group& group);
    /// Returns a group of the same family that has a container to spare, or null.
    static container_group* find_donor(const container_group& group, bool counts_resetting);
    /// Gets `group` a container of its family, if one is free.
    void begin_limit_change(container_group& group);
    static awaitable<void> change_memory_limit(std::shared_ptr<pool> self, container_group* group);

    /// Call after a change to `group`, which this may destroy.
    void on_changed(container_group& group);
    /// Hands out idle containers, and begins the starts, evictions and removals that are due.
    void rebalance();
    void hand_out_idle();
    void begin_starts();
    void begin_start(container_group& group, bool is_spare);
    void evict_for_waiting_runs();
    void begin_removals();
    void schedule_expiry();
    void expire_idle();
    void forget_if_unused(container_group& group);

    enum class stage {
        unowned, ///< Before its start, after its removal, and for a moment between two other stages.
        starting,
        promised,       ///< A group expects it from another group, where it still counts.
        changing_limit, ///< It is on its way from that other group.
        idle,
        leased,
        resetting,
        slowly_resetting,
        removing,
    };
    /// Records that a container of `group` has gone to another stage. No other function changes a count.
    void change_stage(container_group* group, stage from, stage to);

    /// These two take a container that is `unowned`.
    void add_idle(container_group& group, std::shared_ptr<guest_connection> connection, bool unused);
    void discard_oldest_idle(container_group& group, std::string_view reason);
    void discard(const container_group& group, std::shared_ptr<guest_connection> connection, std::string_view reason);

    static awaitable<void> start(std::shared_ptr<pool> self, container_group* group, bool is_spare,
                                 clock::time_point began);
    void on_start_failed(container_group& group, const failure& cause, clock::time_point began);
    static awaitable<void> reset(std::shared_ptr<pool> self, container_group* group,
                                 std::shared_ptr<guest_connection> connection);
    void expect_lost_containers(container_group& group) const;
    static awaitable<void> remove(std::shared_ptr<pool> self, pending_removal removal);
    void on_removed(const pending_removal& removal, const container_exit& exit);

    executor strand_;
    pool_options config_;
    limits max_;
    container_starter starter_;
    optional_logger log_;
    std::shared_ptr<metrics> metrics_;

    std::map<pool_key, container_group> groups_;
    group_index index_;
    group_families families_;
    std::uint64_t last_group_id_ = 0;
    /// The prewarmed groups that have a workspace, by their keys without the identity of its folder.
    std::map<pool_key, container_group*> prewarmed_by_path_;

    std::deque<pending_removal> pending_removals_; ///< Removals that wait because enough are under way.
    std::multiset<std::string> images_in_removal_;
    std::shared_ptr<removal_retry_queue> retry_queue_ = std::make_shared<removal_retry_queue>(strand_);
    stats::container_counts counts_;
    bool closed_ = false;
    bool expiry_scheduled_ = false;
    notifier changes_;
};

} // namespace cofferdam
