#pragma once

// The host's side of flow control for a command's three streams.

#include "protocol/frame.hpp"

#include <cofferdam/running_command.hpp>

#include <array>
#include <list>
#include <optional>

namespace cofferdam {

/// Stdin on its way to the guest, which takes one window at a time.
class input_queue {
public:
    /// `whole` is all of the input, and outlives this.
    void preset(std::string_view whole);

    /// Gives the position of its last byte, to compare with `sent`.
    std::uint64_t append(std::string bytes);
    void close() { closed_ = true; }
    /// The command will read no more.
    void abandon();
    void grant(std::uint64_t bytes);

    [[nodiscard]] bool closed() const { return closed_; }
    [[nodiscard]] bool abandoned() const { return abandoned_; }
    [[nodiscard]] std::uint64_t sent() const { return sent_; }

    /// The next bytes that may be sent, valid until the next call.
    std::string_view take();
    /// True once: when the input is closed and all of it has been taken.
    bool take_end();

private:
    std::list<std::string> waiting_;
    std::string current_;
    std::string_view rest_;
    std::uint64_t credit_ = protocol::stream_window;
    std::uint64_t accepted_ = 0;
    std::uint64_t sent_ = 0;
    bool closed_ = false;
    bool abandoned_ = false;
    bool end_taken_ = false;
};

/// Output on its way to a reader, and the credit that its reading has earned the guest.
class output_queue {
public:
    /// False if the guest has sent far more than its credit.
    bool push(stream which, std::string_view bytes);
    std::optional<chunk> pop();

    /// For output that has no reader to wait for.
    void consume(stream which, std::size_t size) { earned_[static_cast<std::size_t>(which)] += size; }
    /// The credit to send now; 0 while it is too little to be worth a frame.
    std::uint64_t take_credit(stream which);

private:
    std::list<chunk> chunks_;
    std::size_t held_ = 0;
    std::array<std::uint64_t, 2> earned_{};
};

} // namespace cofferdam
