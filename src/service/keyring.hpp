#pragma once

#include "service/grant.hpp"

namespace cofferdam::service {

/// The keys that a service accepts, which follow their file.
class keyring {
public:
    /// A missing file has no keys. Throws if it cannot be read or is not valid.
    keyring(std::filesystem::path file, request options, tenant_table& tenants,
            std::function<void(std::string_view)> warn);

    /// Returns null if the file does not have the key now.
    std::shared_ptr<grant> find(std::string_view key);
    /// Returns whether the file can be read. While it cannot, no key is found, and the work in progress goes on.
    [[nodiscard]] bool is_readable() const { return problem_.empty(); }

    /// Marks the keys that have left the file or have changed as revoked, and returns whether there were any. Call it
    /// regularly. It acts only on a file that is as it was at the last call, because an editor may be rewriting it.
    bool revoke_removed();

private:
    using file_stamp = std::array<std::int64_t, 5>;

    [[nodiscard]] file_stamp current_stamp() const;
    void follow_file();
    void load();

    std::filesystem::path file_;
    request options_;
    tenant_table& tenants_;
    std::function<void(std::string_view)> warn_;
    file_stamp stamp_;
    file_stamp stamp_at_last_call_{};
    std::string problem_;                                    ///< Why the file cannot be read.
    std::map<std::string, std::shared_ptr<grant>> accepted_; ///< By their hashes.
    std::vector<std::shared_ptr<grant>> removed_;            ///< Not yet revoked.
};

} // namespace cofferdam::service
