// The methods of /v1/rpc: those of `serve` that are safe as they are, and what stands in for the others.

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "rpc/report_json.hpp"
#include "service/client_session.hpp"

#include <cofferdam/workspaces.hpp>

namespace cofferdam::service {
namespace {

using serve::call;
using serve::method;
using serve::parameters;

using guard = void (*)(client_session& session, const parameters& params, call& reply);

method for_any_key(method local) {
    local.type = local.type == method::kind::needs_trust ? method::kind::ordinary : local.type;
    return local;
}

/// Returns a method that any key may call, if `check` does not throw.
method guarded(method local, guard check) {
    local.perform = [inner = local.perform, check](serve::session& base, const parameters& params, call& reply) {
        check(client_session::of(base), params, reply);
        inner(base, params, reply);
    };
    return for_any_key(std::move(local));
}

method replaced(method local, guard perform) {
    local.perform = [perform](serve::session& base, const parameters& params, call& reply) {
        perform(client_session::of(base), params, reply);
    };
    return for_any_key(std::move(local));
}

void for_operators(client_session& session, const parameters& /*params*/, call& /*reply*/) {
    session.key->require(serve::privilege::administration, "this method");
}

void before_new_work(client_session& session, const parameters& params, call& /*reply*/) {
    if (session.is_shut_down) {
        throw serve::to_call_error(errc::shut_down, "the session has been shut down");
    }
    if (session.service.tenants.with_keys > 1 && session.key->owner.calls >= tenant::max_calls_among_others) {
        throw serve::to_call_error(errc::queue_full, "the tenant has " + std::to_string(session.key->owner.calls) +
                                                         " calls in progress; wait for some to end");
    }
    // The default's workspace may have been removed since `initialize`.
    if (const auto& defaults = session.defaults.values();
        defaults.stored && !params.has("sandbox") && params.optional("workspace_name", read_text).empty()) {
        session.key->claim_stored_tree(defaults.workspace_name, {});
    }
}

awaitable<void> end_session(client_session& session, call& reply, clock::time_point cancel_at) {
    const scope_exit leave{[&] { --session.shutdowns; }};
    const auto is_alone = [&] { return session.calls->size() == session.shutdowns; };
    co_await wait_until(session.changes, [&] { return is_alone() || reply.is_cancelled(); }, cancel_at);
    session.calls->cancel_all();
    // A write ends only with its command, and a sandbox may have opened just as its call was cancelled.
    const auto first_error = co_await session.end_own_work();
    co_await wait_until(session.changes, is_alone, after(std::chrono::seconds{30}));
    const auto error = co_await session.end_own_work();
    reply.finish(first_error ? first_error : error);
}

void shut_session_down(client_session& session, const parameters& params, call& reply) {
    const auto within = params.optional("within_ms", read_milliseconds);
    const auto cancel_at = params.optional("drain", read_flag) ? never : after(within);
    session.is_shut_down = true;
    ++session.shutdowns;
    answer_by(session, reply, end_session(session, reply, cancel_at));
}

/// Records what the list of sandboxes shows of the one that the call opens.
void describe_when_open(client_session& session, call& reply, std::string label, std::string image) {
    reply.intercept([&session, &reply, label = std::move(label), image = std::move(image)](rpc::message answer) {
        auto& opened = *session.service.sandboxes.find(text_of(member(parse_json(answer.json), "id")), *session.key);
        opened.label = label;
        opened.image = image;
        reply.succeed(std::move(answer));
    });
}

void before_open(client_session& session, const parameters& params, call& reply) {
    before_new_work(session, params, reply);
    const auto& defaults = session.defaults.values();
    describe_when_open(session, reply, params.optional("label", read_text, defaults.label),
                       params.optional("image", read_text, defaults.image));
}

sandbox_registry::entry& open_entry(client_session& session, const parameters& params) {
    auto* open = session.entry_of(session.find_sandbox(params));
    return open != nullptr ? *open : throw serve::to_call_error(errc::sandbox_closed, "the sandbox has ended");
}

void before_fork(client_session& session, const parameters& params, call& reply) {
    before_new_work(session, params, reply);
    if (const auto* parent = session.entry_of(session.find_sandbox(params))) {
        describe_when_open(session, reply, parent->label, parent->image);
    }
}

void detach_sandbox(client_session& session, const parameters& params, call& reply) {
    auto& open = open_entry(session, params);
    open.is_detached = true;
    session.release(params.required("sandbox", read_count));
    reply.succeed(serve::object_with("id", json_text(session.service.sandboxes.id_of(open.box))));
}

void attach_sandbox(client_session& session, const parameters& params, call& reply) {
    const auto id = params.required("id", read_text);
    if (session.service.sandboxes.is_elsewhere(id)) {
        throw rpc::call_error{rpc::codes::server_error,
                              "the sandbox is on another replica; connect to /v1/rpc?sandbox=ID",
                              {{"error_code", "other_replica"}}};
    }
    const auto* open = session.service.sandboxes.find_to_use(id, *session.key);
    if (open == nullptr) {
        throw serve::to_call_error(errc::sandbox_closed, "the tenant has no open sandbox " + quote(id));
    }
    session.require_room();
    serve::answer_with_sandbox(reply, session.keep(open->box.with_approval({})), id);
}

awaitable<void> answer_with_list(client_session& session, call& reply) {
    const auto is_cancelled = [&] { return reply.is_cancelled(); };
    auto list = co_await session.service.list_sandboxes(session.key, session.secret, true, is_cancelled);
    reply.succeed(std::move(list));
}

void check_image_removal(client_session& session, const parameters& params, call& /*reply*/) {
    if (!session.key->record.is_operator) {
        session.key->check_snapshot(params.optional("name", read_name));
    }
}

void check_import(client_session& session, const parameters& params, call& reply) {
    for_operators(session, params, reply);
    if (params.has("archive")) {
        throw names_server_path("archive");
    }
}

void check_own_tree(client_session& session, const parameters& params, call& /*reply*/) {
    session.key->check_tenant(params.required("tenant", read_name));
}

void claim_own_tree(client_session& session, const parameters& params, call& reply) {
    check_own_tree(session, params, reply);
    session.key->claim_stored_tree(params.optional("workspace_name", read_name), {});
}

void claim_own_snapshot(client_session& session, const parameters& params, call& reply) {
    claim_own_tree(session, params, reply);
    session.key->claim_stored_tree(params.optional("workspace_name", read_name),
                                   params.optional("snapshot", read_name));
}

void claim_own_fork(client_session& session, const parameters& params, call& reply) {
    check_own_tree(session, params, reply);
    session.key->check_tenant(params.required("new_tenant", read_name));
    session.key->claim_stored_tree(params.optional("new_workspace_name", read_name), {});
}

void free_own_tree(client_session& session, const parameters& params, call& reply) {
    check_own_tree(session, params, reply);
    const std::pair tree{params.optional("workspace_name", read_name), params.optional("snapshot", read_name)};
    reply.intercept([&session, &reply, tree](rpc::message answer) {
        session.key->owner.stored_trees.erase(tree);
        reply.succeed(std::move(answer));
    });
}

void list_own_trees(client_session& session, const parameters& /*params*/, call& reply) {
    session.store().async_catalogue(
        reply.report_handler<workspace_report>([key = session.key](const workspace_report& report) {
            auto own = report.catalogue;
            std::erase_if(own, [&](const auto& tree) { return tree.name.tenant != key->record.tenant; });
            return serve::object_with("workspaces", json_array(own, rpc::stored_tree_to_json));
        }));
}

std::vector<method> make_remote_methods() {
    const auto local = [](std::string_view name) { return serve::local_methods().at(name); };
    std::vector<method> all{
        replaced(local("shutdown"), shut_session_down),
        replaced(local("stats"),
                 [](client_session& session, const parameters&, call& reply) {
                     reply.succeed(rpc::stats_to_json(session.service.stats_for(*session.key)));
                 }),
        replaced(local("metrics"),
                 [](client_session& session, const parameters&, call& reply) {
                     const auto text = to_prometheus(session.service.stats_for(*session.key));
                     reply.succeed(serve::object_with("text", json_text(text)));
                 }),
        guarded(local("image.import"), check_import),
        guarded(local("image.remove_snapshots"), check_image_removal),

        with_awaited_archives(local("command.wait")),
        with_archive_in(for_any_key(local("file.copy_in"))),
        with_archive_out(for_any_key(local("file.copy_out"))),

        guarded(local("sandbox.open"), before_open),
        guarded(local("sandbox.fork"), before_fork),
        guarded(local("sandbox.snapshot"),
                [](client_session& session, const parameters& params, call&) {
                    session.key->check_snapshot(params.required("image", read_name));
                }),
        replaced(local("sandbox.detach"), detach_sandbox),
        replaced(local("sandbox.attach"), attach_sandbox),
        replaced(local("sandbox.list"),
                 [](client_session& session, const parameters&, call& reply) {
                     answer_by(session, reply, answer_with_list(session, reply));
                 }),
        replaced(local("sandbox.forward"),
                 [](client_session&, const parameters&, call&) {
                     throw serve::forbidden{"no key may listen on the server; connect to /v1/sandboxes/ID/ports/PORT"};
                 }),

        with_archive_in(guarded(local("workspace.import"), claim_own_tree)),
        with_archive_out(guarded(local("workspace.export"), check_own_tree)),
        guarded(local("workspace.list"), check_own_tree),
        guarded(local("workspace.snapshot"), claim_own_snapshot),
        guarded(local("workspace.restore"), claim_own_tree),
        guarded(local("workspace.fork"), claim_own_fork),
        guarded(local("workspace.remove"), free_own_tree),
        replaced(local("workspace.catalogue"), list_own_trees),
    };
    for (const auto* name : {"run", "start", "spawn"}) {
        all.push_back(with_request_archives(guarded(local(name), before_new_work)));
    }
    for (const auto* name :
         {"prewarm", "sweep", "network.create", "image.build", "image.pull", "image.remove", "workspace.collect"}) {
        all.push_back(guarded(local(name), for_operators));
    }
    // These reach only what the session has a handle to. A method that is not listed here or above does not exist.
    for (const auto* name : {"initialize",
                             "release",
                             "probe",
                             "command.read",
                             "command.read_log",
                             "command.write",
                             "command.close_input",
                             "command.signal",
                             "command.cancel",
                             "command.discard_output",
                             "command.resize",
                             "sandbox.usage",
                             "sandbox.wait",
                             "sandbox.close",
                             "sandbox.sync",
                             "sandbox.processes",
                             "file.read",
                             "file.write",
                             "file.stat",
                             "file.list",
                             "file.remove"}) {
        all.push_back(local(name));
    }
    return all;
}

} // namespace

const serve::method_table& remote_methods() {
    static const auto methods = serve::table_of({make_remote_methods()});
    return methods;
}

} // namespace cofferdam::service
