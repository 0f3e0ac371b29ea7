#include "workspace/transfer.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "connection/change_budget.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"
#include "workspace/change_commit.hpp"
#include "workspace/checkout.hpp"

#include <algorithm>

#include <fcntl.h>

namespace cofferdam::workspace {

sync_report import_folder(const detail::workspaces_impl& owner, const std::string& tenant, const std::string& source) {
    path_resolver tree{open_file(source, O_PATH | O_DIRECTORY), false};
    if (const auto real_path = std::filesystem::canonical(source);
        real_path == "/" || within(owner.root, real_path.native())) {
        throw failure{errc::invalid_request,
                      "cannot import " + quote(source) + ": it holds the workspaces' own folder " + quote(owner.root)};
    }
    const auto revision = owner.backing_store->revision({tenant, {}});
    record_map records;
    for (auto& [path, entry] : owner.backing_store->list({tenant, {}})) {
        records.emplace(path, record{std::move(entry), {}});
    }
    auto scan = scan_for_changes(tree, records, owner.limits, nullptr);
    const auto refuse_excess = [&](const std::string& excess) {
        throw failure{errc::invalid_request, "cannot import " + quote(source) + ": " + excess};
    };
    if (!scan.left_out.empty()) {
        refuse_excess("the workspace would be over its limits with " +
                      scan.left_out.substr(0, scan.left_out.rfind(')') + 1));
    }

    scan.keep_deleted_entries();
    for (const auto& path : scan.report.deleted) {
        records.erase(path);
    }
    for (const auto& [path, current] : scan.changed) {
        records.insert_or_assign(path, current);
    }
    tree_size total;
    for (const auto& [path, merged_record] : records) {
        total += {1, merged_record.entry.size};
    }
    if (total.entries > owner.limits.entries) {
        refuse_excess("the workspace would be over its limit of " + std::to_string(owner.limits.entries) + " entries");
    }
    if (total.bytes > owner.limits.bytes) {
        refuse_excess("the workspace would be over its limit of " + std::to_string(owner.limits.bytes) + " bytes");
    }
    commit_changes(scan, tree, *owner.backing_store->begin(tenant, revision));
    return std::move(scan.report);
}

void export_folder(store& backing_store, const store::name& tree_name, const std::string& target) {
    std::error_code ignored; // Opening the folder reports any failure.
    std::filesystem::create_directories(target, ignored);
    const auto folder = open_file(target, O_RDONLY | O_DIRECTORY);
    if (const auto entries = list_folder(folder, 1); !entries || !entries->empty()) {
        throw failure{errc::invalid_request, "cannot export to " + quote(target) + ": it is not empty"};
    }
    path_resolver tree{open_file(target, O_PATH | O_DIRECTORY), false};
    index empty_index;
    const checkout::options settings{.staging_folder = &folder, .staged_name = ".cofferdam-" + random_name()};
    const auto conflicts = checkout{tree, empty_index, backing_store, settings}.apply(backing_store.list(tree_name));
    if (!conflicts.empty()) {
        throw std::runtime_error{"something else wrote " + quote(conflicts.begin()->first) + " in " + quote(target) +
                                 " during the export, and that is kept as " + quote(conflicts.begin()->second)};
    }
}

} // namespace cofferdam::workspace
