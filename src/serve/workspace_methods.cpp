// The methods of stored workspaces.

#include "base/json_writer.hpp"
#include "rpc/report_json.hpp"
#include "rpc/result_json.hpp"
#include "serve/methods.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::serve {
namespace {

/// The fields that name a workspace or one of its snapshots.
struct tree_name {
    explicit tree_name(const parameters& params)
        : id(params.required("tenant", read_name), params.optional("workspace_name", read_name)),
          snapshot(params.optional("snapshot", read_name)) {}

    workspace_id id;
    std::string snapshot;
};

detail::handler<workspace_report> warning_handler(call& reply) {
    return reply.report_handler<workspace_report>([](const workspace_report& report) {
        return object_with("warning", report.warning.empty() ? "null" : json_text(report.warning));
    });
}

void import_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    const auto source = params.required("from", read_name);
    state.store().async_import(name.id, source, reply.report_handler<workspace_report>([](const auto& report) {
        return rpc::sync_to_json(report.changes);
    }));
}

void export_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    const auto target = params.required("to", read_name);
    state.store().async_export(name.id, name.snapshot, target, warning_handler(reply));
}

void list_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    const auto to_json = [](const workspace_report& report) {
        return object_with("files", json_array(report.files, [](const auto& file) {
                               return rpc::stored_entry_to_json(file.first, file.second);
                           }));
    };
    state.store().async_list(name.id, name.snapshot, reply.report_handler<workspace_report>(to_json));
}

void list_store(session& state, const parameters& /*params*/, call& reply) {
    state.store().async_catalogue(reply.report_handler<workspace_report>([](const workspace_report& report) {
        return object_with("workspaces", json_array(report.catalogue, rpc::stored_tree_to_json));
    }));
}

void snapshot_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    state.store().async_snapshot(name.id, name.snapshot, warning_handler(reply));
}

void restore_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    state.store().async_restore(name.id, name.snapshot, warning_handler(reply));
}

void fork_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    const workspace_id new_id{params.required("new_tenant", read_name),
                              params.optional("new_workspace_name", read_name)};
    state.store().async_fork(name.id, name.snapshot, new_id, warning_handler(reply));
}

void remove_workspace(session& state, const parameters& params, call& reply) {
    const tree_name name{params};
    state.store().async_remove(name.id, name.snapshot, warning_handler(reply));
}

void collect_store_garbage(session& state, const parameters& /*params*/, call& reply) {
    state.store().async_collect_garbage(reply.report_handler<workspace_report>(
        [](const workspace_report& report) { return object_with("freed_bytes", std::to_string(report.freed_bytes)); }));
}

} // namespace

std::vector<method> workspace_methods() {
    using enum method::kind;
    return {
        {"workspace.import", import_workspace, {"tenant", "workspace_name", "from"}, needs_trust},
        {"workspace.export", export_workspace, {"tenant", "workspace_name", "snapshot", "to"}, needs_trust},
        {"workspace.list", list_workspace, {"tenant", "workspace_name", "snapshot"}, needs_trust},
        {"workspace.catalogue", list_store, {}, needs_trust},
        {"workspace.snapshot", snapshot_workspace, {"tenant", "workspace_name", "snapshot"}, needs_trust},
        {"workspace.restore", restore_workspace, {"tenant", "workspace_name", "snapshot"}, needs_trust},
        {"workspace.fork",
         fork_workspace,
         {"tenant", "workspace_name", "snapshot", "new_tenant", "new_workspace_name"},
         needs_trust},
        {"workspace.remove", remove_workspace, {"tenant", "workspace_name", "snapshot"}, needs_trust},
        {"workspace.collect", collect_store_garbage, {}, needs_trust},
    };
}

} // namespace cofferdam::serve
