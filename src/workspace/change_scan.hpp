#pragma once

// From a folder to the store.

#include "workspace/index.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::workspace {

/// Counts a tree against the limits, and throws `errc::invalid_request` at the first that it passes.
class limit_counter {
public:
    explicit limit_counter(const workspace_options& most) : most_(most) {}
    void add(std::string_view path, std::size_t depth, std::uint64_t bytes);

private:
    workspace_options most_;
    std::uint64_t bytes_ = 0;
    std::size_t entries_ = 0;
};

/// How a folder differs from its records.
struct survey {
    std::map<std::string, record> changed; ///< New ones too.
    std::map<std::string, record> touched; ///< Only their stamps differ.
    sync_report report;
    stamp root;
};

/// Reads only what no stamp vouches for, and nothing if the tree is over the limits. `clock` is a folder on the same
/// file system that may be touched, or null if the stamps are not wanted. While processes are `running`, the
/// stamps are provisional.
survey take_survey(cursor& tree, const record_map& records, const workspace_options& most, const descriptor* clock,
                   bool running = false);

/// Stores the survey's changes in one transaction, and gives the new revision.
std::string commit_survey(const survey& found, cursor& tree, store& kept, const std::string& tenant,
                          const std::string& base_revision);

} // namespace cofferdam::workspace
