#pragma once

#include "base/failure.hpp"
#include "base/log.hpp"
#include "base/metrics.hpp"
#include "connection/container_starter.hpp"
#include "pool/demand.hpp"
#include "pool/removal_retry_queue.hpp"

#include <deque>
#include <map>

namespace cofferdam {

/// Runs with different keys never share a container.
struct pool_key {
    std::shared_ptr<engine> from; ///< Starts and removals may outlive the runner.
    container_spec spec;
    bool reusable = false;
    std::string tenant;          ///< Empty unless reusable: a fresh container is nobody's until its one run.
    request::networking network; ///< The same.
    auto operator<=>(const pool_key&) const = default;
};

/// Starts, lends, resets and removes containers. A start belongs to a key and not to a run: a run takes the first
/// container that is ready, and one that leaves does not have to wait for the engine.
class pool : public std::enable_shared_from_this<pool> {
    struct group;

public:
    struct limits {
        std::size_t containers = 0;
        std::size_t starting = 0;
    };

    /// A run's place in line, and then its container. It stays at one address from `request` to `release`.
    struct claim {
        std::uint64_t order = 0; ///< Lower goes first; unique.
        shared_event wake;       ///< Notified when `link` or `failed` is set.
        std::shared_ptr<guest_connection> link;
        clock::duration was_idle{};
        std::optional<failure> failed;
        group* member_of = nullptr;
    };

    enum class condition {
        untouched,
        concluded, ///< A command ran to its reported end.
        doubtful,
    };

    /// How a `keep_warm` is going.
    struct warmth {
        std::size_t ready = 0;
        std::size_t wanted = 0;
        std::uint64_t ever_started = 0;
        bool no_room = false;
        std::optional<failure> failed;
    };

    pool(executor strand, const options& settings, limits most, std::shared_ptr<metrics> figures);

    void request(claim& wanted, const pool_key& key);
    /// Ends the wait, or gives the container back. Does nothing for a claim that has neither.
    void release(claim& held, condition state);

    void keep_warm(const pool_key& key, std::size_t count);
    [[nodiscard]] warmth warmth_of(const pool_key& key) const;

    /// Removes every container as it becomes free, and starts no more spares.
    void close();
    [[nodiscard]] bool empty() const { return counts_.total() == 0; }
    /// They count towards no limit, and are closed when the pool is closed and empty.
    removal_retry_queue& unconfirmed() { return *stragglers_; }

    void watch(const shared_event& wake) { watchers_.add(wake); }

private:
    struct idle_container {
        std::shared_ptr<guest_connection> link;
        clock::time_point since;
    };

    struct doomed_container {
        std::shared_ptr<engine> from;
        std::shared_ptr<guest_connection> link;
    };

    struct group {
        const pool_key* key = nullptr;
        std::map<std::uint64_t, claim*> waiting;
        std::deque<idle_container> idle; ///< The oldest first. Runs take the newest, so that a surplus expires.
        std::size_t starting = 0;
        std::size_t leased = 0;
        std::size_t resetting = 0;
        std::size_t prewarm = 0; ///< Spares that the user asked for.
        std::size_t learned = 0; ///< Spares that demand has earned.
        std::uint64_t ever_started = 0;
        clock::time_point last_request;
        std::optional<failure> failed; ///< Of the last start. While it is set, no spares are started.
    };

    group& group_for(const pool_key& key);
    [[nodiscard]] demand demand_of(const group& one) const;
    [[nodiscard]] claim* first_unsupplied(const group& one) const;
    [[nodiscard]] claim* first_unsupplied() const;
    [[nodiscard]] bool full() const { return counts_.total() >= most_.containers; }

    /// After every change: does whatever the numbers now call for.
    void rebalance();
    void hand_out();
    void begin_starts();
    void make_room();
    void begin_removals();
    void forget_unused_groups();
    void expire_idle();

    void shelve(group& one, std::shared_ptr<guest_connection> link);
    void retire_oldest(group& one, std::string_view why);
    void retire(const group& one, std::shared_ptr<guest_connection> link, std::string_view why);

    static awaitable<void> start(std::shared_ptr<pool> self, group* one, bool spare);
    static awaitable<void> await_reset(std::shared_ptr<pool> self, group* one, std::shared_ptr<guest_connection> link);
    static awaitable<void> remove(std::shared_ptr<pool> self, doomed_container one);

    executor strand_;
    pool_options settings_;
    limits most_;
    container_starter starter_;
    optional_logger log_;
    std::shared_ptr<metrics> metrics_;

    std::map<pool_key, group> groups_;
    std::deque<doomed_container> doomed_; ///< Waiting for their turn to be removed.
    stats::container_counts counts_;
    std::shared_ptr<removal_retry_queue> stragglers_ = std::make_shared<removal_retry_queue>(strand_);
    bool closed_ = false;
    bool expiry_scheduled_ = false;
    watchers watchers_;
};

} // namespace cofferdam
