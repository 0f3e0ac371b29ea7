// cofferdam workspace

#include "base/text.hpp"
#include "cli/application.hpp"
#include "posix/paths.hpp"
#include "rpc/report_json.hpp"
#include "rpc/result_json.hpp"

#include <iostream>

namespace cofferdam::cli {
namespace {

std::string describe(const std::string& path, const store::entry& entry, bool as_json) {
    if (as_json) {
        return rpc::stored_entry_to_json(path, entry);
    }
    return std::string{rpc::stored_kind_name(entry.type)} + '\t' + std::to_string(entry.size) + '\t' + printable(path) +
           (entry.type == store::kind::link ? '\t' + printable(entry.content) : "");
}

std::string describe(const store::summary& listed, bool as_json) {
    if (as_json) {
        return rpc::stored_tree_to_json(listed);
    }
    return printable(listed.name.tenant) + '\t' +
           (listed.name.snapshot.empty() ? "-" : printable(listed.name.snapshot)) + '\t' +
           std::to_string(listed.entries) + '\t' + std::to_string(listed.bytes) + '\t' + to_timestamp(listed.saved) +
           (listed.workspace_name.empty() ? "" : '\t' + printable(listed.workspace_name));
}

void print_workspace_report(const invocation& args, const workspace_report& report) {
    for (const auto& [path, entry] : report.files) {
        std::cout << describe(path, entry, args.json) << '\n';
    }
    for (const auto& listed : report.catalogue) {
        std::cout << describe(listed, args.json) << '\n';
    }
    if (args.verb == "collect") {
        std::cout << "freed " << report.freed_bytes << " bytes\n";
    } else if (args.verb == "import" && args.json) {
        std::cout << rpc::sync_to_json(report.changes) << '\n';
    } else if (args.verb == "import") {
        warn_of_unstored(report.changes);
        std::cout << report.changes.created.size() << " created, " << report.changes.modified.size() << " modified, "
                  << report.changes.deleted.size() << " deleted\n";
    }
}

void start_workspace_command(workspaces& stored, const invocation& args, detail::handler<workspace_report> done) {
    const workspace_id id{args.settings().tenant, args.settings().workspace_name};
    if (args.verb == "import") {
        stored.async_import(id, args.operand, std::move(done));
    } else if (args.verb == "export") {
        stored.async_export(id, args.snapshot, args.operand, std::move(done));
    } else if (args.verb == "list" && id.tenant.empty() && args.snapshot.empty()) {
        stored.async_catalogue(std::move(done));
    } else if (args.verb == "list") {
        stored.async_list(id, args.snapshot, std::move(done));
    } else if (args.verb == "snapshot") {
        stored.async_snapshot(id, args.operand, std::move(done));
    } else if (args.verb == "restore") {
        stored.async_restore(id, args.operand, std::move(done));
    } else if (args.verb == "fork") {
        stored.async_fork(id, args.snapshot, {args.operand, args.new_workspace_name}, std::move(done));
    } else if (args.verb == "remove") {
        stored.async_remove(id, args.snapshot, std::move(done));
    } else {
        stored.async_collect_garbage(std::move(done));
    }
}

} // namespace

int manage_workspace(const invocation& args) {
    if (args.verb != "import" && !std::filesystem::exists(args.store_file.value())) {
        throw std::invalid_argument{"there is no store " + quote(args.store_file->native())};
    }
    if (args.verb == "import" && within(std::filesystem::weakly_canonical(absolute(*args.store_file)).native(),
                                        std::filesystem::weakly_canonical(args.operand).native())) {
        throw std::invalid_argument{"cannot import " + quote(args.operand) + ": it holds the store itself"};
    }
    asio::io_context context{1};
    const auto stored = open_workspaces(context.get_executor(), args);
    workspace_report report;
    start_workspace_command(*stored, args,
                            [&](error_code, workspace_report finished) { report = std::move(finished); });
    context.run();
    if (!report.error.empty()) {
        throw std::runtime_error{report.error};
    }
    if (!report.warning.empty()) {
        print_message("warning: " + report.warning);
    }
    print_workspace_report(args, report);
    return 0;
}

} // namespace cofferdam::cli
