#pragma once

// Between the store and a folder of the user's. Both block, and an import needs the tenant's turn.

#include "workspace/workspaces_impl.hpp"

namespace cofferdam::workspace {

sync_report import_folder(const detail::workspaces_impl& into, const std::string& tenant, const std::string& source);
void export_folder(store& kept, const store::name& which, const std::string& target);

} // namespace cofferdam::workspace
