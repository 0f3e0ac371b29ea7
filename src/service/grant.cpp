#include "service/grant.hpp"

#include "base/text.hpp"
#include "request/overlay.hpp"
#include "rpc/request_json.hpp"

#include <iomanip>
#include <sstream>

#include <fnmatch.h>

namespace cofferdam::service {
namespace {

bool matches_any(const std::vector<std::string>& patterns, const std::string& image) {
    return !contains(image, {"\0", 1}) && std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return ::fnmatch(pattern.c_str(), image.c_str(), 0) == 0;
    });
}

/// The library's defaults are too low to be bounds: trainers ask for 1 GiB, and compare a program's whole output. A
/// key fixes the tenant, so any isolation is safe for the others.
request bounds_for(const key_record& key, const request& options) {
    request unless_given;
    unless_given.memory(1UL << 30U).output_limit(16UL << 20U).isolation(isolation::reuse);
    return overlay(overlay(unless_given, options), rpc::request_from_json(key.bounds));
}

const comparison& rule_for(const setting& row, const key_record& key) {
    return row.name == "timeout" && key.bounds.contains(row.field()) ? trust::at_most : row.trust;
}

std::string bound_text(const setting& row, const request& bounds) {
    const auto shown = row.show(bounds.values());
    const auto* most = std::get_if<long double>(&shown);
    std::ostringstream text;
    if (most != nullptr) {
        text << ", which is " << std::setprecision(15) << *most;
    }
    return text.str();
}

request defaults_for(const key_record& key, const request& options, const request& bounds) {
    auto lowered = options;
    for (const auto& row : all_settings()) {
        const auto* bound = key.bounds.if_contains(row.field());
        if (bound != nullptr && !bound->is_null() &&
            !rule_for(row, key).holds(row, options.values(), bounds.values())) {
            row.read(*bound, row.field(), lowered);
        }
    }
    return std::move(lowered).tenant(key.tenant);
}

} // namespace

serve::forbidden names_server_path(const std::string& field) {
    return serve::forbidden{field + " would name a path of the server, which no key allows"};
}

grant::grant(key_record stored, tenant& key_owner, const request& options)
    : record(std::move(stored)), owner(key_owner), bounds(bounds_for(record, options)),
      defaults(defaults_for(record, options, bounds)) {}

bool grant::allows(const setting& row, const request::settings& asked) const {
    const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
        return std::ranges::count(names, row.name) != 0;
    };
    // The first three have checks of their own, and a priority counts only among the tenant's runs.
    return is_one_of({"tenant", "image", "workspace_name", "priority", "collect"}) ||
           (record.allows_root && is_one_of({"user", "as_built", "writable_root"})) ||
           rule_for(row, record).holds(row, asked, bounds.values());
}

void grant::check(const request::settings& asked) const {
    for (const auto& row : all_settings()) {
        if (!row.is_set(asked)) {
            continue;
        }
        const auto type = row.member->type;
        if (type == value_type::host_folder || type == value_type::mounts || type == value_type::copies_in ||
            type == value_type::copies_out) {
            throw names_server_path(row.field());
        }
        if (!allows(row, asked)) {
            throw serve::forbidden{row.field() + " asks for more than the key allows" + bound_text(row, bounds)};
        }
    }
    if (is_set(asked, asked.tenant)) {
        check_tenant(asked.tenant);
    }
    if (is_set(asked, asked.image)) {
        check_image(asked.image);
    }
    if (defaults.values().stored) {
        claim_stored_tree(asked.workspace_name, {});
    }
}

void grant::require(serve::privilege needed, std::string_view what) const {
    using enum serve::privilege;
    if (needed == administration && !record.is_operator) {
        throw serve::forbidden{std::string{what} + " needs an operator's key"};
    }
    if (needed == longer_sandbox || (needed == other_user && !record.allows_root)) {
        throw serve::forbidden{std::string{what} + " asks for more than the key allows"};
    }
}

bool grant::covers(const grant& other) const {
    const auto is_allowed = [this](const std::string& pattern) {
        return std::ranges::count(record.images, pattern) + std::ranges::count(record.snapshots, pattern) != 0 ||
               std::ranges::count(record.images, "*") != 0;
    };
    const auto is_within = [&](const setting& row) {
        const auto& rule = rule_for(row, record);
        // A key without a bound for the timeout allows any.
        return !can_bound(row) || (rule.holds(row, other.bounds.values(), bounds.values()) &&
                                   (rule.holds == row.trust.holds || other.record.bounds.contains(row.field())));
    };
    return (record.allows_root || !other.record.allows_root) && std::ranges::all_of(other.record.images, is_allowed) &&
           std::ranges::all_of(other.record.snapshots, is_allowed) && std::ranges::all_of(all_settings(), is_within);
}

void grant::check_image(const std::string& image) const {
    const auto& by_default = defaults.values().image;
    if (image != by_default && image + ":latest" != by_default && !matches_any(record.images, image) &&
        !matches_any(record.snapshots, image)) {
        throw serve::forbidden{"the key does not allow the image " + quote(image)};
    }
}

void grant::check_snapshot(const std::string& image) const {
    if (!matches_any(record.snapshots, image)) {
        throw serve::forbidden{"the key does not allow a snapshot called " + quote(image)};
    }
}

void grant::check_tenant(std::string_view name) const {
    if (name != record.tenant) {
        throw serve::forbidden{"the key is for the tenant " + quote(record.tenant) + " only"};
    }
}

void grant::claim_stored_tree(const std::string& workspace_name, const std::string& snapshot) const {
    const std::pair tree{workspace_name, snapshot};
    if ((workspace_name.empty() && snapshot.empty()) || owner.stored_trees.contains(tree)) {
        return;
    }
    if (workspace_name.size() + snapshot.size() > 4096) {
        throw std::invalid_argument{"the name of the workspace or the snapshot is too long"};
    }
    if (owner.stored_trees.size() >= owner.limits.workspaces) {
        owner.needs_recount = true;
        throw serve::forbidden{"the tenant is at its key's limit of " + std::to_string(owner.limits.workspaces) +
                               " named workspaces and snapshots; remove one"};
    }
    owner.stored_trees.insert(tree);
}

} // namespace cofferdam::service
