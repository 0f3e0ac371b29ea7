#pragma once

// What an interpreter sends while it runs a cell. The first byte of each message is its kind. The guest keeps `ended`
// for itself, and passes every other message on as one `display` frame. The cell's code can forge any of them.
//
// A record is a list of strings in the encoding of codec.hpp, in which keys and values alternate. One that is cut off,
// as by an interrupt, counts as not sent.

#include <cstddef>
#include <cstdint>

namespace cofferdam::protocol {

enum class cell_message : char {
    output = 'o',    ///< Begins the record of a MIME bundle.
    exception = 'x', ///< Begins the record with the exception's "name", "value" and "traceback".
    more = '+',      ///< Continues the last record.
    cut = 'c',       ///< Says that something did not fit the limits.
    ended = 'e',     ///< Is followed by "0" if the cell has succeeded.
};

inline constexpr std::size_t max_cell_outputs = 1000;

/// Returns the most bytes of `display` frames for one cell. The exception comes on top of the limit.
constexpr std::uint64_t max_display_bytes(std::uint64_t display_limit) {
    return display_limit + (256UL << 10U);
}

} // namespace cofferdam::protocol
