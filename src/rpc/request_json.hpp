#pragma once

// Reads a request's settings from a JSON object. Functions that reject their input throw `std::invalid_argument`.

#include <cofferdam/request.hpp>

#include <boost/json/object.hpp>

#include <initializer_list>

namespace cofferdam::rpc {

/// Returns whether `fields` has a field called `name`. A field that is null counts as absent.
bool has_field(const boost::json::object& fields, std::string_view name);

/// Rejects a field that is not one of `known`.
void check_known_fields(const boost::json::object& fields, std::initializer_list<std::string_view> known);

/// Returns `defaults` with `fields` applied on top. An unknown field is rejected, unless it is one of the
/// `envelope_fields`, which belong to the caller's own message format.
request::settings request_from_json(const boost::json::object& fields, request::settings defaults,
                                    std::initializer_list<std::string_view> envelope_fields = {});

/// Returns how many of the fields `script`, `argv`, `python` and `python_base64` are present.
std::ptrdiff_t count_commands(const boost::json::object& fields);

/// Rejects `fields` unless they have exactly one command, at most one form of stdin, and one content for each file.
void check_command_fields(const boost::json::object& fields);

/// Rejects `fields` if one of them lets a command reach more than `options` do. `settings` must be what
/// `request_from_json` made of the two.
void check_within_options(const boost::json::object& fields, const request::settings& settings,
                          const request::settings& options);

/// Returns the fields that are fixed when a sandbox is opened.
boost::json::object container_fields_of(const boost::json::object& fields);

/// Rejects the result of `container_fields_of` unless it repeats the settings that a sandbox was opened with.
///
/// The library cannot check this alone, because it takes a setting that has its default value as one that is left out.
void check_same_container(const boost::json::object& container_fields, const request::settings& opened_with);

} // namespace cofferdam::rpc
