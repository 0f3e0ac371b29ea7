#pragma once

#include "protocol/frame.hpp"

#include <cofferdam/process.hpp>

#include <array>
#include <list>
#include <optional>

namespace cofferdam {

/// Takes a job's output as it arrives. Whatever the sink, the job's result also gets the head and the tail.
class output_sink {
public:
    virtual ~output_sink() = default;

    /// Whether someone watches the output. The guest must then send every byte, and announce the start at once.
    [[nodiscard]] virtual bool is_live() const = 0;

    /// Called before the job starts, with the request's `output_limit`.
    virtual void begin(std::size_t /*output_limit*/) {}
    /// Returns false if the guest has sent far more than its credit allows.
    virtual bool write(stream source, std::string_view bytes) = 0;
    /// Called in place of any output if the policy refuses the request.
    virtual void write_refusal(std::string_view /*reason*/) {}

    /// Whether so much output waits for a reader that the job cannot write more.
    [[nodiscard]] virtual bool holds_job_up() const { return false; }

    /// Returns the credit to send to the guest now, or 0 while it is too little to be worth a frame.
    std::uint64_t take_credit(stream source);

protected:
    /// Lets the guest send `size` more bytes, because that many have been consumed.
    void earn_credit(stream source, std::size_t size) { earned_[static_cast<std::size_t>(source)] += size; }

private:
    std::array<std::uint64_t, 2> earned_{};
};

/// For `async_run`: the output goes only into the result.
class buffered_sink final : public output_sink {
public:
    [[nodiscard]] bool is_live() const override { return false; }
    bool write(stream source, std::string_view bytes) override;
};

/// For `async_start`: the output waits for a reader, and the job is held up while nobody reads.
class stream_sink final : public output_sink {
public:
    [[nodiscard]] bool is_live() const override { return true; }
    bool write(stream source, std::string_view bytes) override;
    void write_refusal(std::string_view reason) override;

    [[nodiscard]] bool holds_job_up() const override;

    [[nodiscard]] bool empty() const { return chunks_.empty(); }
    /// Whether output is pouring in, so that a reader does less work if it waits a moment for a whole chunk.
    [[nodiscard]] bool is_filling_chunk() const;
    /// Removes the oldest output. The job's `execution` must then be woken, to pass the credit on.
    std::optional<chunk> pop();
    /// Drops the output that waits, and all that comes later. The job's `execution` must then be woken.
    void discard();

private:
    std::list<chunk> chunks_;
    std::size_t held_bytes_ = 0;
    std::uint64_t bytes_read_ = 0;
    std::size_t window_ = protocol::stream_window;
    bool discarding_ = false;
};

/// For `async_spawn`: keeps the last `output_limit` bytes of each stream, and never holds the job up.
class log_sink final : public output_sink {
public:
    [[nodiscard]] bool is_live() const override { return true; }
    void begin(std::size_t output_limit) override { limit_ = std::max<std::size_t>(output_limit, 1); }
    bool write(stream source, std::string_view bytes) override;

    /// How many bytes the job has written to the stream so far.
    [[nodiscard]] std::uint64_t total(stream source) const { return logs_[static_cast<std::size_t>(source)].total; }
    /// Reads from `offset`, or from the oldest byte that is kept if that is later.
    [[nodiscard]] output_slice read(stream source, std::uint64_t offset, std::size_t max_bytes) const;

private:
    struct stream_log {
        std::uint64_t total = 0;
        std::string recent;
    };

    std::size_t limit_ = 1;
    std::array<stream_log, 2> logs_;
};

} // namespace cofferdam
