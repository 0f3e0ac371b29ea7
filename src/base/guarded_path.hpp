#pragma once

// The files that guard commands, such as a policy or a store. No command may get a folder that holds one.
//
// The list belongs to the process and not to a runner. A runner learns of a store only from the requests that use it,
// and another request, or another runner's, could otherwise reach the store first.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace cofferdam {

/// Keeps a path in the list for as long as this object or a copy of it lives.
class guarded_path {
public:
    /// Lists where the path leads, and each link on the way, which a command could replace. `what` is for messages. An
    /// empty path lists nothing. Blocks.
    guarded_path(const std::string& what, const std::filesystem::path& path);

private:
    struct listing;
    std::shared_ptr<const listing> listing_;
};

/// Throws `errc::invalid_request` if `folder`, a real path, holds a guarded one. Messages call it `folder_kind`.
void require_no_guarded_path(const std::string& folder, const std::string& folder_kind);

/// Returns the guarded paths in `folder`, relative to it. Blocks.
std::vector<std::string> guarded_paths_in(const std::filesystem::path& folder);

} // namespace cofferdam
