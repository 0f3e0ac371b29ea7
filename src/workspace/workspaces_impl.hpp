#pragma once

#include "base/async.hpp"
#include "workspace/mirror.hpp"

#include <list>
#include <mutex>

namespace cofferdam::detail {

/// What one `workspaces` shares with the runs that use it, which may be on any strand.
class workspaces_impl {
public:
    /// A place in the line for one tenant's workspace.
    struct waiter {
        std::function<void()> wake; ///< Called from any thread, when it has come to the front.
    };

    workspaces_impl(executor io_executor, std::shared_ptr<store> chosen, const std::filesystem::path& folders,
                    const workspace_options& limits);

    static const std::shared_ptr<workspaces_impl>& of(const workspaces& owner) { return owner.state_; }

    const executor io;
    const std::shared_ptr<store> kept;
    const workspace_options most;
    const std::string root;

    /// Its name is a hash, so that a tenant is never a path.
    [[nodiscard]] std::string home_of(const std::string& tenant) const;

    std::list<waiter>::iterator join(const std::string& tenant, waiter one);
    bool is_first(const std::string& tenant, std::list<waiter>::iterator place);
    void leave(const std::string& tenant, std::list<waiter>::iterator place);

    /// The latest mirrors stay in memory, which spares reading their indexes. Both are for the holder of the turn.
    std::unique_ptr<workspace::mirror> borrow(const std::string& tenant);
    void give_back(const std::string& tenant, std::unique_ptr<workspace::mirror> one);

private:
    const std::string store_id_;
    std::mutex mutex_;
    std::map<std::string, std::list<waiter>> lines_;
    std::list<std::pair<std::string, std::unique_ptr<workspace::mirror>>> recent_; ///< The latest first.
};

} // namespace cofferdam::detail
