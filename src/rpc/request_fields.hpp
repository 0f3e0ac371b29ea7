#pragma once

#include <cofferdam/request.hpp>

#include <boost/json/fwd.hpp>

#include <functional>
#include <span>

namespace cofferdam::rpc {

/// Describes one field of a request in JSON.
struct request_field {
    /// Tells what a field describes, which matters in a sandbox.
    enum class scope {
        job,       ///< Each command has its own value.
        container, ///< The value is fixed when the sandbox is opened.
    };
    using comparison = std::function<bool(const request::settings&, const request::settings&)>;

    std::string_view name;
    scope applies_to;
    /// Stores a value that is not null, or throws `std::invalid_argument`.
    std::function<void(const boost::json::value&, request::settings&)> read;
    /// Returns whether a request that is not trusted may have the first settings' value, given the options' settings.
    comparison within;
    /// Returns whether two settings agree on this field.
    comparison equal;
};

/// Returns every field, in the order in which they must be read.
std::span<const request_field> request_fields();

/// The isolation modes by their names, in JSON and on the command line.
const std::map<std::string, isolation>& isolation_names();

} // namespace cofferdam::rpc
