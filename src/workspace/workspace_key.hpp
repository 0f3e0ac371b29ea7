#pragma once

// A store, a lock and a folder know a workspace by one string, its key, which they take for a tenant. The key of a
// tenant's default workspace is the tenant. So any store can hold named workspaces, in the format that it has.

#include <cofferdam/workspaces.hpp>

namespace cofferdam::workspace {

/// Throws `errc::invalid_request` unless `name` can name a tenant or a snapshot. `kind` says which, for the message.
void check_name(std::string_view kind, const std::string& name);
/// Throws `errc::invalid_request` unless the id is valid, and so has a key of its own.
void check_id(const workspace_id& id);

std::string key_of(const workspace_id& id);
workspace_id id_of(const std::string& key);
/// Returns the words for a workspace in a message, such as "the workspace of 'acme'".
std::string describe_workspace(const workspace_id& id);

} // namespace cofferdam::workspace
