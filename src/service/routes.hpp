#pragma once

#include "service/state.hpp"

namespace cofferdam::service {

/// A route whose request gets one response.
struct route {
    std::string_view path;
    std::string_view method;
    /// May throw `http_error`, `serve::forbidden` or `std::invalid_argument`.
    awaitable<response> (*serve)(state& shared, exchange& call);
    bool needs_key = true;
    unsigned invalid_status = 400; ///< For `std::invalid_argument`.
    unsigned busy_status = 429;    ///< For a request that may be sent again.
};

/// Returns null if no route has the path.
const route* find_route(std::string_view path);

/// Serves a request, and turns a refusal into its response.
awaitable<response> respond(const route& found, state& shared, exchange& call);

/// The header by which one replica tells another not to pass a request on.
inline constexpr const char* relayed_header = "cofferdam-relayed";

awaitable<response> serve_mcp_request(state& shared, exchange& call);
std::string openapi_document(const state& shared);

} // namespace cofferdam::service
