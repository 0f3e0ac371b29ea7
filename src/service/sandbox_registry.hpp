#pragma once

#include "service/grant.hpp"

#include <cofferdam/sandbox.hpp>

namespace cofferdam::service {

/// The open sandboxes of a service's clients, apart from any connection.
///
/// Lifetimes: it must outlive the runner's work.
class sandbox_registry {
public:
    struct entry {
        sandbox box;
        std::shared_ptr<grant> opened_by;
        clock::time_point opened_at = clock::now();
        std::string label;
        std::string image;
        bool is_detached = false;
    };

    /// Each id ends with a hyphen and `replica`, unless that is empty.
    explicit sandbox_registry(std::string replica) : replica_(std::move(replica)) {}

    /// Returns the replica that an id names, which is empty if it names none.
    static std::string_view replica_of(std::string_view id);
    [[nodiscard]] bool is_elsewhere(std::string_view id) const;
    [[nodiscard]] std::string id_of(const sandbox& box) const;

    /// Keeps a sandbox until it has ended.
    entry& add(sandbox opened, std::shared_ptr<grant> key);
    /// Returns null unless the sandbox is open and belongs to the key's tenant.
    entry* find(const std::string& id, const grant& key);
    /// Describes each of the tenant's sandboxes as a JSON object.
    [[nodiscard]] std::vector<std::string> list(const grant& key) const;
    /// As `find`, and refuses a sandbox whose opener's key allows more than `key` does.
    entry* find_to_use(const std::string& id, const grant& key);
    void close_all() { open_.clear(); }
    /// Closes the sandboxes of keys that have been revoked.
    void close_revoked();

private:
    std::string replica_;
    std::map<std::string, entry> open_;
};

} // namespace cofferdam::service
