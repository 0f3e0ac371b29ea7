#pragma once

#include "batch/line.hpp"
#include "rpc/call_table.hpp"

#include <deque>
#include <set>

namespace cofferdam::batch {

/// A sandbox, a stored workspace or an image that a line uses.
struct resource {
    std::string name;    ///< No sandbox may have the name of a workspace.
    bool shared = false; ///< Whether the line may use it together with other such lines.
};

/// A line from its arrival until its answer.
struct pending_line : line {
    explicit pending_line(line parsed) : line(std::move(parsed)) {}

    std::chrono::steady_clock::time_point accepted_at;
    rpc::call_table::handle entry;
    boost::asio::cancellation_signal cancellation;
    std::vector<resource> resources;
    std::size_t missing = 0;  ///< How many of the resources it still waits for.
    std::uint64_t memory = 0; ///< The memory limit of its container, if it needs one of its own.
};
using shared_line = std::shared_ptr<pending_line>;

/// Keeps the lines of one sandbox, stored workspace or snapshot's name in their order. A line waits here until its
/// turn, so that it takes none of the batch's jobs meanwhile.
class turns {
public:
    /// Call it for each line, in the order of the input.
    void add(const shared_line& added);
    /// Returns a line whose turn has come, or null.
    shared_line take_ready();
    /// Call it for each line from `take_ready`, once that has been answered.
    void finish(const pending_line& ended);

    /// The highest `memory` among the lines that have been added and not taken.
    [[nodiscard]] std::uint64_t largest_memory() const { return memory_limits_.empty() ? 0 : *memory_limits_.rbegin(); }

private:
    struct queue {
        std::size_t users = 0;
        bool shared = false;
        std::list<std::pair<shared_line, bool>> waiting; ///< Each with its `resource::shared`.
    };

    void grant(queue& contended);

    std::map<std::string, queue> queues_;
    std::deque<shared_line> ready_;
    std::multiset<std::uint64_t> memory_limits_;
};

} // namespace cofferdam::batch
