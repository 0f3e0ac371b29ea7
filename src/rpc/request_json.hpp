#pragma once

// Reads a request from a JSON object. Functions that reject their input throw `std::invalid_argument`.

#include <cofferdam/request.hpp>

#include <boost/json/object.hpp>

#include <span>

namespace cofferdam::rpc {

using field_names = std::span<const std::string_view>;

/// Returns whether `fields` has a field called `name`. A field that is null counts as absent.
bool has_field(const boost::json::object& fields, std::string_view name);

/// Rejects a field that is not one of `known`.
void check_known_fields(const boost::json::object& fields, field_names known);

/// Returns the request that `fields` describe, which may have no command. An unknown field is rejected, unless it is in
/// `envelope`, which lists those of the caller's own message format.
request request_from_json(const boost::json::object& fields, field_names envelope = {});

/// Returns whether one of the fields is a command.
bool has_command(const boost::json::object& fields);
/// Rejects `fields` if none is.
void require_command(const boost::json::object& fields);

} // namespace cofferdam::rpc
