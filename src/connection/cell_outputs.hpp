#pragma once

#include "protocol/cells.hpp"

#include <cofferdam/result.hpp>

namespace cofferdam {

/// Collects the `display` frames of a cell. Its code can forge them, so what is malformed is dropped, and is no fault.
class cell_outputs {
public:
    explicit cell_outputs(std::uint64_t display_limit) : room_(protocol::max_display_bytes(display_limit)) {}

    /// Returns false if the guest has passed on more than it may.
    bool add(std::string_view message);
    /// Moves the outputs and the exception to `outcome`, and warns if anything was left out.
    void finish(result& outcome);

private:
    void end_record();

    std::uint64_t room_;
    protocol::cell_message kind_ = protocol::cell_message::more; ///< That of the message which began `record_`.
    std::string record_;
    std::vector<mime_bundle> outputs_;
    std::optional<cell_exception> exception_;
    bool was_cut_ = false;
};

} // namespace cofferdam
