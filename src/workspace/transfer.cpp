#include "workspace/transfer.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"
#include "workspace/change_scan.hpp"
#include "workspace/checkout.hpp"

#include <algorithm>

#include <fcntl.h>

namespace cofferdam::workspace {

sync_report import_folder(const detail::workspaces_impl& into, const std::string& tenant, const std::string& source) {
    cursor tree{open_file(source, O_PATH | O_DIRECTORY), false};
    if (const auto real = std::filesystem::canonical(source); real == "/" || within(into.root, real.native())) {
        throw failure{errc::invalid_request,
                      "cannot import " + quote(source) + ": it holds the workspaces' own folder " + quote(into.root)};
    }
    const auto revision = into.kept->revision({tenant, {}});
    record_map records;
    for (auto& [path, entry] : into.kept->list({tenant, {}})) {
        records.emplace(path, record{std::move(entry), {}});
    }
    auto found = take_survey(tree, records, into.most, nullptr);

    // What the source lacks stays, unless its folder has become something else.
    std::erase_if(found.report.deleted, [&](std::string_view path) {
        for (path = parent_of(path); !path.empty(); path = parent_of(path)) {
            if (found.changed.contains(std::string{path})) {
                return false;
            }
        }
        return true;
    });
    for (const auto& path : found.report.deleted) {
        records.erase(path);
    }
    for (const auto& [path, current] : found.changed) {
        records.insert_or_assign(path, current);
    }
    limit_counter merged{into.most};
    for (const auto& [path, one] : records) {
        merged.add(path, 1, one.entry.size);
    }
    commit_survey(found, tree, *into.kept, tenant, revision);
    return std::move(found.report);
}

void export_folder(store& kept, const store::name& which, const std::string& target) {
    std::error_code told_below;
    std::filesystem::create_directories(target, told_below);
    const auto folder = open_file(target, O_RDONLY | O_DIRECTORY);
    if (const auto entries = list_folder(folder, 1); !entries || !entries->empty()) {
        throw failure{errc::invalid_request, "cannot export to " + quote(target) + ": it is not empty"};
    }
    cursor tree{open_file(target, O_PATH | O_DIRECTORY), false};
    index nothing;
    const auto in_the_way =
        checkout{tree, nothing, kept, {.staging = &folder, .staged_name = ".cofferdam-" + random_name()}}.apply(
            kept.list(which));
    if (!in_the_way.empty()) {
        throw std::runtime_error{"cannot export " + quote(in_the_way.front()) + ": something else is in its way"};
    }
}

} // namespace cofferdam::workspace
