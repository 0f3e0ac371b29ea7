#pragma once

#include "connection/guest_connection.hpp"
#include "pool/demand.hpp"
#include "pool/pool_key.hpp"

#include <deque>
#include <map>

namespace cofferdam {

struct container_group;

/// The groups whose keys differ only in the memory limit, by their key without that limit and by id.
using group_families = std::map<pool_key, std::map<std::uint64_t, container_group*>>;

/// A run's place in the queue for a container, and then its container.
/// It must stay at one address from `pool::request` to `pool::release`.
struct container_claim {
    std::uint64_t rank = 0; ///< The lowest is served first. No two claims have the same.
    notifier changes;       ///< Notified when `connection` or `start_failure` is set.

    std::shared_ptr<guest_connection> connection;
    clock::duration idle_time{}; ///< How long the container had been idle.
    bool unused = false;         ///< Whether the container has never served a run.
    bool waited_for_start = false;
    std::uint64_t started_before = 0; ///< The group's `total_started` when the claim was made.
    std::optional<failure> start_failure;

    container_group* group = nullptr;
};

/// The containers of one `pool_key`, and the runs that wait for one.
struct container_group {
    struct idle_container {
        std::shared_ptr<guest_connection> connection;
        clock::time_point since;
        bool unused = false; ///< Whether it has never served a run.
    };

    const pool_key* key = nullptr;
    std::uint64_t id = 0;

    std::map<std::uint64_t, container_claim*> waiting; ///< By rank.
    std::deque<idle_container> idle; ///< The oldest is first. Runs take the newest, so that a surplus expires.
    std::size_t starting = 0;
    std::size_t leased = 0;
    std::size_t resetting = 0;
    std::size_t slowly_resetting = 0; ///< These are not among `resetting`, and no run counts on them.

    std::size_t prewarmed_spares = 0; ///< How many ready containers the user has asked for.
    std::size_t learned_spares = 0;   ///< One more for each run that had to wait, up to `max_spares`.
    std::size_t back_to_back = 0;     ///< How many Python runs in a row have come while their worker was being forked.
    std::uint64_t total_started = 0;
    clock::time_point last_request;
    clock::time_point folder_last_seen; ///< When the key's workspace was last found at its path.
    /// When the name of the key's image last came to mean another image. No container from before then gets a run.
    clock::time_point image_replaced_at = clock::time_point::min();
    std::optional<failure> start_failure; ///< Set if the last start failed. No spares are started meanwhile.

    std::optional<group_families::iterator> family; ///< Set if the limits of the group's containers can be changed.
    std::size_t limit_changes = 0;                  ///< How many containers it has asked of its family.
    bool copies_workspace = false;                  ///< Whether one of its containers has a copy of the workspace.
    bool wanted_by_new_tenants = false;             ///< Whether a new tenant under `reuse` has looked for a spare here.

    [[nodiscard]] cofferdam::demand demand() const;
    [[nodiscard]] bool has_containers() const { return demand().supply() + leased + slowly_resetting > 0; }
    /// Whether the last container to become free is still forking the worker for its next Python run.
    [[nodiscard]] bool newest_is_forking() const;
    /// Removes the idle container that the next run should get.
    idle_container take_idle();
    /// The first waiting run for which no container is idle or on its way, or null.
    [[nodiscard]] container_claim* first_unsupplied() const;
};

/// Finds the groups that need something from the pool, without looking at the others. So the cost of a run does not
/// grow with the number of keys.
class group_index {
public:
    /// Call after every change to `group`.
    void update(container_group& group);
    /// Call before `group` is destroyed.
    void erase(const container_group& group);

    // Each of these returns null if there is no such group.

    /// Of the groups that have both an idle container and a waiting run, the one whose run ranks first.
    [[nodiscard]] container_group* first_ready() const { return first_of(ready_); }
    /// The group of the first-ranked run for which no container is on its way.
    [[nodiscard]] container_group* first_unsupplied() const { return first_of(unsupplied_); }
    /// A group that has fewer spare containers than it should.
    [[nodiscard]] container_group* first_short_of_spares() const { return first_of(short_of_spares_); }
    /// The group of the container that has been idle for longest.
    [[nodiscard]] container_group* longest_idle() const { return first_of(idle_); }

    /// How many waiting runs, in all groups, have no container on its way.
    [[nodiscard]] std::size_t unsupplied_runs() const { return unsupplied_runs_; }

private:
    /// Sorted by a priority, and then by the group's id.
    using ordering = std::map<std::pair<std::uint64_t, std::uint64_t>, container_group*>;

    /// Where one group is listed.
    struct listings {
        std::vector<std::pair<ordering*, ordering::iterator>> entries;
        std::size_t unsupplied_runs = 0;
    };

    static container_group* first_of(const ordering& groups) {
        return groups.empty() ? nullptr : groups.begin()->second;
    }
    void clear(listings& listed);

    ordering ready_;
    ordering unsupplied_;
    ordering short_of_spares_;
    ordering idle_;
    std::size_t unsupplied_runs_ = 0;
    std::map<std::uint64_t, listings> listings_; ///< By the group's id.
};

} // namespace cofferdam
