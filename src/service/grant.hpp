#pragma once

#include "serve/principal.hpp"
#include "service/tenant.hpp"

#include <cofferdam/tools.hpp>

namespace cofferdam::service {

/// Returns the refusal of a field that holds a host path.
serve::forbidden names_server_path(const std::string& field);

/// What one key lets its clients do.
class grant final : public serve::principal {
public:
    /// `options` are the request settings of the service's command line.
    grant(key_record stored, tenant& key_owner, const request& options);

    void check(const request::settings& asked) const override;
    void require(serve::privilege needed, std::string_view what) const override;

    /// Returns whether the key allows every container that `other` does.
    [[nodiscard]] bool covers(const grant& other) const;
    /// Refuses an image that the key may not use.
    void check_image(const std::string& image) const;
    /// Refuses an image that the key may not save or remove.
    void check_snapshot(const std::string& image) const;
    /// Refuses another tenant than the key's.
    void check_tenant(std::string_view name) const;
    /// Counts a stored workspace or a snapshot of one as the tenant's, or refuses it at the limit.
    void claim_stored_tree(const std::string& workspace_name, const std::string& snapshot) const;

    const key_record record;
    tenant& owner;
    /// The most that a request may ask for.
    const request bounds;
    /// The options, for this tenant, and lowered to the key's bounds.
    const request defaults;

    bool is_revoked = false;
    std::optional<tools::registry> mcp_tools; ///< Made on first use.

private:
    [[nodiscard]] bool allows(const setting& row, const request::settings& asked) const;
};

} // namespace cofferdam::service
