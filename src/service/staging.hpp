#pragma once

#include "rpc/message.hpp"
#include "service/tenant.hpp"

namespace cofferdam::service {

/// A private folder for the copies that are on their way between clients and containers.
class staging_area {
public:
    static constexpr std::string_view folder_prefix = "cofferdam-copies-";

    /// Returns a new empty folder. Its path depends only on `name`, unless another with that name exists, because an
    /// approval for a copy is bound to the path. Throws `std::system_error`.
    std::filesystem::path make_folder(const std::string& name);
    /// Removes the area, and blocks meanwhile.
    void remove();

private:
    std::filesystem::path root_; ///< Made on first use.
};

/// The copies that a call brings back, by their numbers. Each has either an archive or an errno.
struct packed_copies {
    rpc::message::files archives;
    std::map<std::string, int> errors;
    std::size_t bytes = 0;
};

/// The server's folders for the copies of one call. Destroying it removes them in the background.
class staged_copies {
public:
    staged_copies(executor loop, tenant& owner) : loop_(std::move(loop)), slot_(owner.copy_slots) {}
    staged_copies(const staged_copies&) = delete;
    staged_copies& operator=(const staged_copies&) = delete;
    ~staged_copies();

    /// Waits for the tenant's turn, makes the folders, and unpacks the `archives`. It does nothing once `is_cancelled`
    /// holds. `purpose` tells the call from others of the service.
    awaitable<void> prepare(staging_area& area, std::string purpose, std::vector<std::string> archives,
                            condition is_cancelled);
    /// Returns the content of the first `count` folders for output.
    [[nodiscard]] awaitable<packed_copies> pack(std::size_t count, std::size_t max_bytes) const;

    [[nodiscard]] std::filesystem::path input(std::size_t number) const;
    [[nodiscard]] std::filesystem::path output(std::size_t number) const;

private:
    executor loop_;
    permit slot_;
    std::filesystem::path folder_;
};

} // namespace cofferdam::service
