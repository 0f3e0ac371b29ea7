#include "service/routes.hpp"

#include "base/with_error.hpp"
#include "request/overlay.hpp"
#include "rpc/result_json.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>

namespace cofferdam::service {
namespace {

awaitable<response> report_health(state& /*shared*/, exchange& /*call*/) {
    co_return response{200, R"({"status":"ok"})"};
}

awaitable<response> report_readiness(state& shared, exchange& call) {
    if (shared.is_draining) {
        throw http_error{503, "shut_down", "the service is draining"};
    }
    if (!shared.keys.is_readable()) {
        throw http_error{503, "keys_unreadable", "the service cannot read its keys"};
    }
    auto token = asio::bind_cancellation_slot(call.cancellation.slot(), with_error);
    const auto probed = co_await shared.runner.async_probe(token);
    if (std::get<error_code>(probed)) {
        throw http_error{503, "engine_unavailable", "no container engine answers"};
    }
    co_return response{200, R"({"status":"ready"})"};
}

awaitable<response> report_service_metrics(state& shared, exchange& call) {
    co_return response{200, to_prometheus(shared.stats_for(*call.caller)), "text/plain; version=0.0.4; charset=utf-8"};
}

awaitable<response> describe_api(state& shared, exchange& /*call*/) {
    co_return response{200, openapi_document(shared)};
}

awaitable<response> answer_ping(state& /*shared*/, exchange& /*call*/) {
    co_return response{200, R"("pong")"};
}

awaitable<response> list_open_sandboxes(state& shared, exchange& call) {
    const bool asks_peers = call.header(relayed_header).empty();
    const auto is_cancelled = [&] { return call.is_abandoned; };
    auto list = co_await shared.list_sandboxes(call.caller, call.key, asks_peers, is_cancelled);
    co_return response{200, std::move(list)};
}

/// A result tells how its run has ended. Only one that did not start, and is worth sending again, has another status.
unsigned status_for(error_code error) {
    if (error == errc::queue_full || error == errc::queue_timeout || error == errc::quota_exceeded ||
        error == errc::workspace_busy) {
        return 429;
    }
    return error == errc::shut_down || error == errc::engine_unavailable ? 503 : 200;
}

awaitable<response> run_request(state& shared, exchange& call) {
    request own;
    const auto read = [&](const boost::json::object& fields) {
        own = rpc::request_from_json(fields);
        rpc::require_command(fields);
    };
    co_await call.read_json(read);
    call.caller->check(own.values());
    if (call.is_abandoned) {
        throw http_error{503, "cancelled", "the request was cancelled"};
    }
    auto token = asio::bind_cancellation_slot(call.cancellation.slot(), with_error);
    auto [error, outcome] = co_await shared.runner.async_run(overlay(call.caller->defaults, std::move(own)), token);
    co_return response{status_for(error), rpc::result_message(std::move(outcome), {}, error)};
}

awaitable<response> run_code(state& shared, exchange& call) {
    return shared.code.serve(call);
}

} // namespace

const route* find_route(std::string_view path) {
    static constexpr auto all = std::to_array<route>({
        {"/healthz", "GET", report_health, false},
        {"/readyz", "GET", report_readiness, false},
        {"/metrics", "GET", report_service_metrics},
        {"/openapi.json", "GET", describe_api},
        {"/v1/ping", "GET", answer_ping},
        {"/v1/sandboxes", "GET", list_open_sandboxes},
        {"/v1/run", "POST", run_request},
        {"/run_code", "POST", run_code, true, 422, 504},
        {"/mcp", "POST", serve_mcp_request},
    });
    const auto* found = std::ranges::find(all, path, &route::path);
    return found != all.end() ? found : nullptr;
}

awaitable<response> respond(const route& found, state& shared, exchange& call) {
    http_error refusal{found.busy_status, "out_of_memory", "the service has not enough memory for this request"};
    try {
        co_return co_await found.serve(shared, call);
    } catch (const http_error& thrown) {
        refusal = thrown;
    } catch (const serve::forbidden& thrown) {
        refusal = {403, "forbidden", thrown.what()};
    } catch (const std::invalid_argument& thrown) {
        refusal = {found.invalid_status, "invalid_request", thrown.what()};
    } catch (const failure& thrown) {
        refusal = {502, "peer_unavailable", thrown.what()};
    } catch (const std::bad_alloc&) {
        // The command may have run, so only a route that can repeat one asks for that.
        refusal.status = found.busy_status == 504 ? 504 : 500;
    }
    co_return refusal.to_response();
}

} // namespace cofferdam::service
