#pragma once

// Framing between host and guest: a 4-byte little-endian payload length, a type byte, then the payload.
// The guest is embedded in the library that talks to it, so both ends always come from one build.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cofferdam::protocol {

enum class frame_type : std::uint8_t {
    // Host to guest.
    setup = 1,
    script_part,  ///< Raw bytes of the next command's script.
    command_part, ///< Raw bytes of an encoded `command`, which may not fit one frame.
    start,
    input, ///< Raw bytes for the command's stdin.
    input_end,
    output_credit,
    signal,
    stop,
    ping,
    become_sandbox,
    resize,
    reset,        ///< Makes the container as new, and verifies that.
    ask_activity, ///< Asks a sandbox's guest for an `activity`.
    quiesce,      ///< Ends every process and empties the scratch folders, so that there is room to fetch the workspace.
    ask_usage,
    // Both ways.
    select,
    tunnel_event,
    tunnel_data,
    // Guest to host.
    hello,
    pong,
    started,
    start_failed,
    out, ///< Raw bytes of stdout.
    err, ///< Raw bytes of stderr.
    skipped,
    input_credit,
    input_closed,
    progress,
    display, ///< One message of an interpreter; see cells.hpp.
    finished,
    activity,
    usage,
    reset_done,
};

inline constexpr std::size_t header_size = 5;
inline constexpr std::size_t max_payload = 64UL * 1024;

/// Bytes of one stream that may be in flight before the receiver grants more.
inline constexpr std::size_t stream_window = 256UL * 1024;

/// One decoded frame. The payload points into the decoder's buffer.
struct frame {
    frame_type type;
    std::string_view payload;
};

/// Appends `payload` as one frame, or as several of the same type if it exceeds `max_payload`.
void append_frames(std::string& buffer, frame_type type, std::string_view payload = {});

/// Writes the `header_size` bytes that come before a payload of `size` bytes.
void write_header(char* to, frame_type type, std::size_t size);

/// Splits a byte stream into frames, in a buffer of fixed size whatever the peer sends.
class frame_decoder {
public:
    /// Returns the space to read into, which is not empty once `next` has returned nothing. Invalidates earlier frames.
    std::span<char> prepare();
    /// Records that `size` bytes have been read into that space.
    void commit(std::size_t size) {
        end_ += size;
        used_ = std::max(used_, end_);
    }
    /// Erases the frames that `next` has returned, and so invalidates them.
    void erase_consumed();

    /// Returns the next complete frame, if there is one.
    std::optional<frame> next();

    /// Whether a header had an unknown type or an oversized length. No more frames follow such a header.
    [[nodiscard]] bool corrupt() const { return corrupt_; }

    /// The bytes not yet returned as frames.
    [[nodiscard]] std::string_view pending() const { return {buffer_.get() + begin_, end_ - begin_}; }

private:
    static constexpr std::size_t capacity = 4 * (header_size + max_payload);

    // The buffer is left uninitialised, so that the pages of a quiet connection are never touched.
    std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(capacity);
    std::size_t begin_ = 0;
    std::size_t end_ = 0;
    std::size_t used_ = 0; ///< The bytes from here on have not been written since they were erased.
    bool corrupt_ = false;
};

} // namespace cofferdam::protocol
