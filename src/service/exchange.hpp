#pragma once

// One HTTP request and its response, as the routes see them. Nothing here does any I/O.

#include "rpc/message.hpp"
#include "service/grant.hpp"

#include <boost/asio/cancellation_signal.hpp>

namespace cofferdam::service {

/// The parts of a request's target.
struct target {
    std::string path;
    std::string query;
    std::string key; ///< From a leading /k/KEY, which is not a part of `path`.

    /// Returns the value of a parameter of the query, as it is written.
    [[nodiscard]] std::string_view parameter(std::string_view name) const;
};

target parse_target(std::string_view text);
/// Returns the key in the value of an Authorization header, or an empty string.
std::string_view bearer_key(std::string_view authorization);

struct response {
    unsigned status = 200;
    rpc::message body;
    std::string_view content_type = "application/json";
    std::vector<std::pair<std::string, std::string>> headers = {};
};

/// Refuses a request. A route may throw it.
struct http_error {
    unsigned status;
    std::string_view code;
    std::string message;

    [[nodiscard]] response to_response() const;
};

struct exchange {
    [[nodiscard]] std::string_view header(const std::string& lower_case_name) const;
    /// Says that nobody will read the response.
    void abandon();
    /// Takes the body, and calls `read` with it as a JSON object, off the event loop if it is large. Throws
    /// `std::invalid_argument`.
    awaitable<void> read_json(std::function<void(const boost::json::object&)> read);

    std::string method;
    service::target target;
    std::map<std::string, std::string> headers; ///< By their names in lower case.
    std::string body;
    std::size_t max_depth = 0; ///< Of the JSON in the body.
    std::string key;
    std::shared_ptr<grant> caller; ///< Null on a route that needs no key.
    clock::time_point received_at = clock::now();

    bool is_abandoned = false;
    notifier changes;                       ///< Notified when it is abandoned.
    asio::cancellation_signal cancellation; ///< Emitted then.
};

/// Calls `work`, which takes time in proportion to `bytes`. For many, it does so off the event loop.
awaitable<void> work_on(std::size_t bytes, std::function<void()> work);

} // namespace cofferdam::service
