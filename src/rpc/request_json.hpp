#pragma once

// Reads a request's settings from a JSON object. Functions that reject their input throw `std::invalid_argument`.

#include <cofferdam/request.hpp>

#include <boost/json/fwd.hpp>

#include <initializer_list>

namespace cofferdam::rpc {

/// The isolation modes by their names, in JSON and on the command line.
const std::map<std::string, isolation>& isolation_names();

/// Returns whether `fields` has a field called `name`. A field that is null counts as absent.
bool has_field(const boost::json::object& fields, std::string_view name);

/// Returns `value` as a string, or rejects it with a message that calls it `description`.
std::string require_string(const boost::json::value& value, std::string_view description);

/// Returns `defaults` with `fields` applied on top. An unknown field is rejected, unless it is one of the
/// `envelope_fields`, which belong to the caller's own message format.
request::settings request_from_json(const boost::json::object& fields, request::settings defaults,
                                    std::initializer_list<std::string_view> envelope_fields = {});

/// Rejects `fields` unless they have exactly one command and at most one form of stdin.
void check_command_fields(const boost::json::object& fields);

} // namespace cofferdam::rpc
