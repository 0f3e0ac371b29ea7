// cofferdam workspace

#include "base/encoding.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "cli/application.hpp"
#include "posix/paths.hpp"
#include "rpc/result_json.hpp"

#include <iostream>

namespace cofferdam::cli {
namespace {

std::string_view name_of(store::kind kind) {
    return std::array{"file", "executable", "folder", "link"}.at(static_cast<std::size_t>(kind));
}

/// With the exact bytes too, if they are not UTF-8.
void add_name(json_object& line, const std::string& field, std::string_view bytes) {
    line.text(field, bytes);
    if (repair_utf8(bytes)) {
        line.text(field + "_base64", to_base64(bytes));
    }
}

std::string describe(const std::string& path, const store::entry& entry, bool as_json) {
    const bool is_link = entry.type == store::kind::link;
    if (!as_json) {
        return std::string{name_of(entry.type)} + '\t' + std::to_string(entry.size) + '\t' + printable(path) +
               (is_link ? '\t' + printable(entry.content) : "");
    }
    json_object line;
    add_name(line, "path", path);
    line.text("kind", name_of(entry.type));
    line.number("size", entry.size);
    if (is_link) {
        add_name(line, "target", entry.content);
    } else if (entry.is_file()) {
        line.text("sha256", to_hex(entry.content));
    }
    return line.finish();
}

std::string describe(const store::summary& one, bool as_json) {
    if (!as_json) {
        return printable(one.name.tenant) + '\t' + (one.name.snapshot.empty() ? "-" : printable(one.name.snapshot)) +
               '\t' + std::to_string(one.entries) + '\t' + std::to_string(one.bytes) + '\t' + to_timestamp(one.saved);
    }
    json_object line;
    add_name(line, "tenant", one.name.tenant);
    line.text_or_null("snapshot", one.name.snapshot);
    line.number("entries", one.entries);
    line.number("bytes", one.bytes);
    line.text("saved", to_timestamp(one.saved));
    return line.finish();
}

void print(const invocation& given, const workspace_report& report) {
    for (const auto& [path, entry] : report.files) {
        std::cout << describe(path, entry, given.json) << '\n';
    }
    for (const auto& one : report.catalogue) {
        std::cout << describe(one, given.json) << '\n';
    }
    if (given.verb == "collect") {
        std::cout << "freed " << report.freed_bytes << " bytes\n";
    } else if (given.verb == "import" && given.json) {
        std::cout << sync_to_json(report.changes) << '\n';
    } else if (given.verb == "import") {
        warn_of_skipped(report.changes);
        std::cout << report.changes.created.size() << " created, " << report.changes.modified.size() << " modified, "
                  << report.changes.deleted.size() << " deleted\n";
    }
    if (!std::cout.flush()) {
        throw std::runtime_error{"cannot write the output"};
    }
}

void begin(workspaces& all, const invocation& given, detail::handler<workspace_report> done) {
    const auto& tenant = given.asked.tenant;
    if (given.verb == "import") {
        all.async_import(tenant, given.operand, std::move(done));
    } else if (given.verb == "export") {
        all.async_export(tenant, given.snapshot, given.operand, std::move(done));
    } else if (given.verb == "list" && tenant.empty() && given.snapshot.empty()) {
        all.async_catalogue(std::move(done));
    } else if (given.verb == "list") {
        all.async_list(tenant, given.snapshot, std::move(done));
    } else if (given.verb == "snapshot") {
        all.async_snapshot(tenant, given.operand, std::move(done));
    } else if (given.verb == "restore") {
        all.async_restore(tenant, given.operand, std::move(done));
    } else if (given.verb == "fork") {
        all.async_fork(tenant, given.snapshot, given.operand, std::move(done));
    } else if (given.verb == "remove") {
        all.async_remove(tenant, given.snapshot, std::move(done));
    } else {
        all.async_collect_garbage(std::move(done));
    }
}

} // namespace

int manage_workspace(const invocation& given) {
    if (given.verb != "import" && !std::filesystem::exists(given.store_file.value())) {
        throw std::invalid_argument{"there is no store " + quote(given.store_file->native())};
    }
    if (given.verb == "import" && within(std::filesystem::weakly_canonical(absolute(*given.store_file)).native(),
                                         std::filesystem::weakly_canonical(given.operand).native())) {
        throw std::invalid_argument{"cannot import " + quote(given.operand) + ": it holds the store itself"};
    }
    asio::io_context context{1};
    const auto all = open_workspaces(context.get_executor(), given);
    workspace_report report;
    begin(*all, given, [&](error_code, workspace_report got) { report = std::move(got); });
    context.run();
    if (!report.error.empty()) {
        throw std::runtime_error{report.error};
    }
    if (!report.warning.empty()) {
        say("warning: " + report.warning);
    }
    print(given, report);
    return 0;
}

} // namespace cofferdam::cli
