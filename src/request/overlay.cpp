#include "request/overlay.hpp"

#include <algorithm>

namespace cofferdam {
namespace {

using setting_bits = decltype(request::settings::given);

request inherit_settings(const request::settings& base, const setting_bits& inherited, request own) {
    auto& values = detail::request_access::values_of(own);
    const auto rows = all_settings();
    for (std::size_t i = 0; i < rows.size(); ++i) {
        if (inherited[i]) {
            rows[i].member->inherit(base, values, values.given[i]);
        }
    }
    values.given |= inherited;
    return own;
}

/// Returns the settings of `base` that have lost their meaning, because `own` replaces what they belong to.
setting_bits replaced_settings(const request::settings& base, const request::settings& own) {
    setting_bits replaced;
    const auto replace_if = [&](bool is_replaced, const auto& member) {
        if (is_replaced) {
            replaced.set(index_of(setting_at(base, &member)));
        }
    };
    // The headers for one API are often its credentials, so another API never inherits them.
    const auto& bridge = own.network.api_bridge;
    const bool has_other_bridge = bridge != base.network.api_bridge && is_set(own, bridge);
    replace_if(has_other_bridge, base.network.api_headers);
    replace_if(has_other_bridge && !bridge, base.network.api_methods);
    replace_if(has_other_bridge && !bridge, base.network.api_paths);
    replace_if(own.workspace.has_value(), base.stored);
    replace_if(own.as_built && !base.writable_root, base.writable_root);
    return replaced;
}

bool fits_container(const setting& row, const request::settings& asked, const request::settings& opened_with) {
    // Only the guest can tell whether the sandbox is root's, and so whether another user is possible.
    if (row.member->type == value_type::user && !asked.user.empty()) {
        return true;
    }
    return row.effective != nullptr ? row.show(asked) == row.show(opened_with) : row.member->equal(asked, opened_with);
}

} // namespace

request overlay(const request& base, request own) {
    const auto inherited = base.values().given & ~replaced_settings(base.values(), own.values());
    return inherit_settings(base.values(), inherited, std::move(own));
}

request only(const request& source, std::initializer_list<setting_scope> scopes) {
    setting_bits kept;
    for (const auto& row : all_settings()) {
        kept[index_of(row)] = row.is_set(source.values()) && std::ranges::count(scopes, row.scope) != 0;
    }
    return inherit_settings(source.values(), kept, {});
}

const setting* container_difference(const request::settings& asked, const request::settings& original_template,
                                    const request::settings& resolved_template) {
    const auto found = std::ranges::find_if(all_settings(), [&](const setting& row) {
        return row.scope == setting_scope::container && !fits_container(row, asked, original_template) &&
               !fits_container(row, asked, resolved_template);
    });
    return found != all_settings().end() ? &*found : nullptr;
}

} // namespace cofferdam
