// The methods that concern the session, the runner and the engine.

#include "base/json_writer.hpp"
#include "rpc/report_json.hpp"
#include "serve/methods.hpp"

namespace cofferdam::serve {
namespace {

void initialize_session(session& state, const parameters& params, call& reply) {
    if (params.has("defaults")) {
        state.config.client->require(privilege::defaults, "defaults");
        const auto* fields = member(params.fields, "defaults").if_object();
        if (fields == nullptr) {
            throw std::invalid_argument{"defaults must be an object"};
        }
        state.defaults = state.read_template(parameters{*fields, {}});
    }
    state.answers_in_parts = params.optional("parts", read_flag, state.answers_in_parts);
    json_object answer;
    answer.number("protocol", protocol_version);
    answer.text("version", state.config.version);
    answer.number("max_line", state.config.max_line);
    answer.number("max_message", state.config.max_call_bytes);
    answer.number("max_input", state.config.max_input);
    answer.number("max_script", state.config.max_script);
    reply.succeed(answer.finish());
}

void release_handle(session& state, const parameters& params, call& reply) {
    state.release(params.required("handle", read_count));
    reply.succeed();
}

void shut_runner_down(session& state, const parameters& params, call& reply) {
    const bool drains = params.optional("drain", read_flag);
    if (drains && params.has("within_ms")) {
        throw std::invalid_argument{"give drain or within_ms, not both"};
    }
    if (params.has("within_ms")) {
        const auto limit = params.required("within_ms", read_milliseconds);
        state.runner.async_shutdown_within(limit, reply.handler<>({&call::finish}));
    } else {
        state.runner.async_shutdown(drains ? shutdown_mode::drain : shutdown_mode::cancel,
                                    reply.handler<>({&call::finish}));
    }
}

void report_stats(session& state, const parameters& /*params*/, call& reply) {
    reply.succeed(rpc::stats_to_json(state.runner.stats()));
}

void report_metrics(session& state, const parameters& /*params*/, call& reply) {
    reply.succeed(object_with("text", json_text(to_prometheus(state.runner.stats()))));
}

void probe_engine(session& state, const parameters& params, call& reply) {
    const auto mode = params.optional("refresh", read_flag) ? probe_mode::refresh : probe_mode::cached;
    state.runner.async_probe(mode, reply.report_handler<engine_info>(rpc::engine_to_json));
}

std::string containers_to_json(const container_report& report) {
    return object_with("containers", std::to_string(report.containers));
}

void prewarm_containers(session& state, const parameters& params, call& reply) {
    auto template_request = state.read_template(params);
    const auto count = params.required("count", read_count);
    state.runner.async_prewarm(std::move(template_request), count,
                               reply.report_handler<container_report>(containers_to_json));
}

void sweep_containers(session& state, const parameters& /*params*/, call& reply) {
    state.runner.async_sweep(reply.report_handler<container_report>(containers_to_json));
}

void make_network(session& state, const parameters& params, call& reply) {
    auto name = params.required("name", read_name);
    const auto peers =
        params.optional("connect_peers", read_flag, false) ? network_peers::connected : network_peers::isolated;
    state.runner.async_create_network(std::move(name), peers,
                                      reply.report_handler<network_report>([](const auto& report) {
                                          return object_with("gateway", json_text(report.gateway));
                                      }));
}

void build_sandbox_image(session& state, const parameters& params, call& reply) {
    auto image = params.optional("image", read_name, std::string{default_image});
    auto base = params.optional("base", read_name);
    state.runner.async_build_image(std::move(image), std::move(base),
                                   reply.report_handler<image_report>(
                                       [](const auto& report) { return object_with("log", json_text(report.log)); }));
}

void pull_named_image(session& state, const parameters& params, call& reply) {
    auto image = params.required("image", read_name);
    state.runner.async_pull_image(std::move(image), reply.report_handler<image_report>(rpc::image_id_to_json));
}

void import_named_image(session& state, const parameters& params, call& reply) {
    auto source = params.has("archive")
                      ? image_source::file(params.required("archive", read_name), params.optional("image", read_name))
                      : image_source::engine(params.required("image", read_name));
    state.runner.async_import_image(std::move(source), reply.report_handler<image_report>(rpc::image_id_to_json));
}

void remove_named_image(session& state, const parameters& params, call& reply) {
    auto image = params.required("image", read_name);
    state.runner.async_remove_image(
        std::move(image), reply.report_handler<image_report>([](const auto&) { return std::string{"null"}; }));
}

void remove_snapshot_images(session& state, const parameters& params, call& reply) {
    snapshot_filter filter;
    filter.include_named = params.optional("include_named", read_flag);
    filter.older_than = params.optional("older_than_ms", read_milliseconds);
    filter.name = params.optional("name", read_name);
    state.runner.async_remove_snapshots(std::move(filter),
                                        reply.report_handler<snapshot_report>([](const auto& report) {
                                            return object_with("removed", json_array(report.removed, json_text));
                                        }));
}

} // namespace

std::vector<method> runner_methods() {
    using enum method::kind;
    return {
        {"initialize", initialize_session, {"defaults", "parts"}},
        {"release", release_handle, {"handle"}, frees},
        {"shutdown", shut_runner_down, {"drain", "within_ms"}, frees},
        {"stats", report_stats, {}},
        {"metrics", report_metrics, {}},
        {"probe", probe_engine, {"refresh"}},
        {"prewarm", prewarm_containers, {"count"}, takes_request},
        {"sweep", sweep_containers, {}},
        {"network.create", make_network, {"name", "connect_peers"}, needs_trust},
        {"image.build", build_sandbox_image, {"image", "base"}, needs_trust},
        {"image.pull", pull_named_image, {"image"}, needs_trust},
        {"image.import", import_named_image, {"image", "archive"}, needs_trust},
        {"image.remove", remove_named_image, {"image"}, needs_trust},
        {"image.remove_snapshots", remove_snapshot_images, {"include_named", "older_than_ms", "name"}, needs_trust},
    };
}

} // namespace cofferdam::serve
