#pragma once

#include "rpc/batch_line.hpp"

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>

namespace cofferdam::cli {

/// Keeps the lines of one sandbox, stored workspace or snapshot's name in their order. A line waits here until its
/// turn, so that it takes none of the batch's jobs meanwhile.
class batch_turns {
public:
    /// A sandbox, a stored workspace or an image that a line uses.
    struct resource {
        std::string name;    ///< No sandbox may have the name of a workspace.
        bool shared = false; ///< Whether the line may use it together with other such lines.
    };

    struct turn {
        rpc::batch_line line;
        std::vector<resource> resources;
        std::size_t missing = 0; ///< How many of the resources the line still waits for.
    };

    /// Call it for each line, in the order of the input.
    void add(rpc::batch_line line, std::vector<resource> resources);
    /// Returns a line whose turn has come, or null.
    std::shared_ptr<turn> take_ready();
    /// Call it for each line from `take_ready`, once that has been answered.
    void finish(const turn& ended);

    /// The number of lines that have been added and not taken.
    [[nodiscard]] std::size_t size() const { return memory_limits_.size(); }
    /// The highest memory limit among those of them that need a container of their own.
    [[nodiscard]] std::uint64_t largest_memory() const { return memory_limits_.empty() ? 0 : *memory_limits_.rbegin(); }

private:
    struct queue {
        std::size_t users = 0;
        bool shared = false;
        std::list<std::pair<std::shared_ptr<turn>, bool>> waiting; ///< Each with its `resource::shared`.
    };

    void grant(queue& contended);

    std::map<std::string, queue> queues_;
    std::deque<std::shared_ptr<turn>> ready_;
    std::multiset<std::uint64_t> memory_limits_; ///< One for each line that has not been taken.
};

} // namespace cofferdam::cli
