#pragma once

#include "serve/session.hpp"
#include "service/code_runner.hpp"
#include "service/keyring.hpp"
#include "service/sandbox_registry.hpp"
#include "service/staging.hpp"

namespace cofferdam::rpc {
class endpoint;
} // namespace cofferdam::rpc

namespace cofferdam::service {

struct configuration {
    /// Its `options` are those of the command line, and its `client` is not used.
    serve::configuration session;
    std::filesystem::path key_file;
    language_table languages;
    std::string replica; ///< See `sandbox_registry`.
    std::size_t max_body = 64UL << 20U;
    std::size_t max_depth = 32;
    std::size_t max_archive = 256UL << 20U; ///< Of the copies that one call brings back.
    std::string mcp_instructions;
    /// Makes the tools of MCP for a key.
    std::function<tools::registry(const grant& key)> make_tools;
};

/// What all the connections of a service share.
///
/// Lifetimes: it must outlive the runner's work.
/// Thread safety: the runner's executor must have only one thread, on which this object is used too.
struct state {
    state(cofferdam::runner& commands, tenant_table& all_tenants, configuration settings)
        : runner(commands), tenants(all_tenants), config(std::move(settings)),
          keys(config.key_file, config.session.options, tenants, config.session.warn), sandboxes(config.replica),
          code(commands, config.languages) {}

    /// Returns the whole service's statistics for an operator, and otherwise the tenant's own.
    [[nodiscard]] stats stats_for(const grant& key) const {
        return key.record.is_operator ? runner.stats() : key.owner.stats;
    }

    /// Returns the JSON that lists the sandboxes of the tenant whose key is `secret`, on all replicas.
    [[nodiscard]] awaitable<std::string> list_sandboxes(std::shared_ptr<grant> key, std::string secret, bool asks_peers,
                                                        condition is_cancelled) const;
    /// Adds the store's workspaces and snapshots to their tenants' `stored_trees`, and drops the other names of those
    /// that need a recount and have nothing queued. Throws `failure`.
    awaitable<void> count_stored_trees();

    cofferdam::runner& runner;
    tenant_table& tenants;
    const configuration config;
    keyring keys;
    sandbox_registry sandboxes;
    staging_area staging;
    code_runner code;
    /// The MCP requests in progress, by their keys and session ids.
    std::multimap<std::pair<const grant*, std::string>, rpc::endpoint*> mcp_requests;
    /// Returns the bodies of the other replicas' answers to a GET. Throws `failure`.
    std::function<awaitable<std::vector<std::string>>(std::string path, std::string secret)> ask_peers;
    bool is_draining = false;
    bool has_counted_trees = false;
};

} // namespace cofferdam::service
