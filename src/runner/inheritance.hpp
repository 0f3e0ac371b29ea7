#pragma once

// What a request in a sandbox takes from the request that the sandbox was opened with.

#include "protocol/messages.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// Fills in what `asked` leaves at its default. Throws `errc::invalid_request` if it asks for another container.
void inherit(request::settings& asked, const request::settings& model, const request::settings& model_as_given);

/// The fields that tell the guest which shell `asked` is for, how to start that, and what the command has over it.
protocol::command shell_overlay(const request::settings& asked, const request::settings& model);

} // namespace cofferdam
