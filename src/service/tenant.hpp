#pragma once

#include "posix/cores.hpp"
#include "service/key_file.hpp"
#include "service/semaphore.hpp"

#include <cofferdam/stats.hpp>

#include <set>

namespace cofferdam::service {

/// Lets the connections that share it through one at a time, so that together they get no more of the event loop than
/// one other connection does.
class turn_queue {
public:
    awaitable<void> wait_for_turn();

private:
    semaphore turns_{1};
};

/// What all the connections of one tenant share.
struct tenant {
    static constexpr std::size_t max_connections = 4096;
    /// With `max_connections`, this is less than the default size of the runner's queue, which others need too.
    static constexpr std::uint64_t max_calls_among_others = 5000;
    /// Of requests that have not been answered, and of answers that have not been read.
    static constexpr std::uint64_t max_held_bytes = 2UL << 30U;
    /// Beyond this, none of its runs starts.
    static constexpr std::uint64_t max_unread_bytes = 256UL << 20U;

    tenant_limits limits;
    cofferdam::stats stats; ///< Of its own runs and sandboxes.
    std::size_t connections = 0;
    std::uint64_t calls = 0; ///< In progress on its WebSockets.
    std::uint64_t input_bytes = 0;
    std::uint64_t unread_bytes = 0;
    /// The names of its stored workspaces and snapshots, apart from the default workspace.
    std::set<std::pair<std::string, std::string>> stored_trees;
    /// Set at their limit, since a call that has failed may have left a name there that is not stored.
    bool needs_recount = false;
    turn_queue turns;
    semaphore peer_slots{4};  ///< For calls that connect to all other replicas.
    semaphore code_slots{1};  ///< For /run_code. It has one for each core.
    semaphore copy_slots{64}; ///< For calls that keep copies on the server's disk.

    [[nodiscard]] bool holds_too_much() const { return input_bytes + unread_bytes > max_held_bytes; }
};

/// Every tenant that has had a key. None is ever removed, so references stay valid.
struct tenant_table {
    std::map<std::string, tenant, std::less<>> by_name;
    std::size_t cores = usable_cores(); ///< Those that their commands share.
    std::size_t with_keys = 0;          ///< How many have a key now that is not an operator's.

    /// Adds a finished run to its tenant's statistics.
    void observe(const run_event& event);
};

/// One connection's part of a tenant's total, until it is destroyed.
class share_of_total {
public:
    explicit share_of_total(std::uint64_t& total, std::uint64_t amount = 0) : total_(total) { set(amount); }
    share_of_total(const share_of_total&) = delete;
    share_of_total& operator=(const share_of_total&) = delete;
    ~share_of_total() { set(0); }

    void set(std::uint64_t amount) { total_ += amount - std::exchange(amount_, amount); }

private:
    std::uint64_t& total_;
    std::uint64_t amount_ = 0;
};

} // namespace cofferdam::service
