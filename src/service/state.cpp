#include "service/state.hpp"

#include "base/json_writer.hpp"
#include "base/with_error.hpp"
#include "serve/call.hpp"

#include <cofferdam/workspaces.hpp>

#include <boost/json/serialize.hpp>

namespace cofferdam::service {

awaitable<std::string> state::list_sandboxes(std::shared_ptr<grant> key, std::string secret, bool asks_peers,
                                             condition is_cancelled) const {
    auto described = sandboxes.list(*key);
    if (asks_peers && ask_peers) {
        permit slot{key->owner.peer_slots};
        const bool is_granted = co_await slot.wait(std::move(is_cancelled));
        if (!is_granted) {
            throw failure{asio::error::operation_aborted, "the call was cancelled"};
        }
        const std::string path = "/v1/sandboxes";
        const auto answers = co_await ask_peers(path, std::move(secret));
        for (const auto& answer : answers) {
            const auto parsed = parse_json(answer);
            for (const auto& item : items(member(parsed, "sandboxes"))) {
                described.push_back(boost::json::serialize(item));
            }
        }
    }
    co_return serve::object_with("sandboxes", json_array(described, std::identity{}));
}

awaitable<void> state::count_stored_trees() {
    const auto& stored = config.session.options.values().stored;
    std::map<std::string, decltype(tenant::stored_trees)> doubtful;
    for (auto& [name, owner] : tenants.by_name) {
        if (owner.stats.queued == 0 && std::exchange(owner.needs_recount, false)) {
            doubtful[name] = owner.stored_trees;
        }
    }
    workspace_report report;
    if (stored && (!doubtful.empty() || !has_counted_trees)) {
        has_counted_trees = true;
        error_code error;
        std::tie(error, report) = co_await stored->async_catalogue(with_error);
        if (error) {
            throw failure{error, report.error};
        }
    }
    for (const auto& [name, trees] : doubtful) {
        std::erase_if(tenants.by_name[name].stored_trees,
                      [&names = trees](const auto& tree) { return names.contains(tree); });
    }
    for (const auto& tree : report.catalogue) {
        if (!tree.workspace_name.empty() || !tree.name.snapshot.empty()) {
            tenants.by_name[tree.name.tenant].stored_trees.emplace(tree.workspace_name, tree.name.snapshot);
        }
    }
}

} // namespace cofferdam::service
