#pragma once

// One image has several names, such as "python", "python:latest" and "docker.io/library/python:latest".

#include <string>
#include <string_view>

namespace cofferdam {

/// Returns `name` without its tag and its digest.
std::string_view repository_of(std::string_view name);

/// Returns `name`, with the tag "latest" if it has neither a tag nor a digest.
std::string with_default_tag(std::string_view name);

/// Returns whether `name` has only characters that are safe in a path, a query and a command line.
bool is_valid_image_name(std::string_view name);

/// Returns `name` with a tag, and without the registry and the namespace that an engine adds by default.
std::string shortest_image_name(std::string_view name);

/// Returns whether two names differ at most in the registry, the namespace and the tag that an engine adds by default.
bool same_image_name(std::string_view first, std::string_view second);

} // namespace cofferdam
