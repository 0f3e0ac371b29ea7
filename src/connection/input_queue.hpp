#pragma once

#include "protocol/frame.hpp"

#include <cstdint>
#include <list>
#include <string>

namespace cofferdam {

/// Holds a job's stdin until the guest has granted the credit to send it.
class input_queue {
public:
    /// Makes `whole` all of the input. The bytes must outlive the queue.
    void preset(std::string_view whole);
    /// Adds input, and returns the value that `sent` has once all of it has been taken.
    std::uint64_t append(std::string bytes);
    void close() { closed_ = true; }
    /// Drops the rest, because the job will read no more.
    void abandon();
    void grant(std::uint64_t bytes);

    [[nodiscard]] bool closed() const { return closed_; }
    [[nodiscard]] bool abandoned() const { return abandoned_; }
    [[nodiscard]] std::uint64_t sent() const { return sent_; }

    /// Returns the next bytes that may be sent. They are valid until the next call.
    std::string_view take();
    /// Returns true once, when the input is closed and all of it has been taken.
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

} // namespace cofferdam
