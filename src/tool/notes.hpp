#pragma once

// The fields that the answers of all the standard tools share.

#include <cofferdam/result.hpp>

#include <boost/json/object.hpp>

namespace cofferdam::tools {

/// Adds what the model should know about a run besides its output: that it was refused, ran out of memory or was not
/// sandboxed, and any warnings.
void add_notes(boost::json::object& fields, const result& outcome);

/// Returns the JSON Schema of one property. `type` is a name or an array of names.
boost::json::object schema_property(boost::json::value type, std::string_view description);

/// Returns the JSON Schema of an answer that has `properties`, and those of `add_notes`. None is required, because an
/// error's answer may have only the notes.
boost::json::object answer_schema(boost::json::object properties);

} // namespace cofferdam::tools
