#pragma once

#include "memory/memory_engine.hpp"
#include "protocol/codec.hpp"

namespace testing {

/// A container of the `memory_engine`, and the guest in it. The engine must outlive it.
class memory_guest final : public container, public std::enable_shared_from_this<memory_guest> {
public:
    memory_guest(memory_engine& owner, std::string name) : engine_(owner), name_(std::move(name)) {}

    [[nodiscard]] const std::string& name() const override { return name_; }
    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override;
    void write(std::string_view bytes, std::function<void(bool)> done) override;
    void close_input() override;
    awaitable<void> kill() override { return engine_.kill(name_); }
    awaitable<container_exit> remove() override { return engine_.remove(name_); }

    /// Ends the guest and all its jobs.
    void die();
    [[nodiscard]] bool is_running(const std::string& text) const;

private:
    struct guest_job {
        protocol::command command;
        std::string script;
        std::string input;
        bool input_ended = false;
        bool stopped = false;
        bool quiesced = false;
    };

    void handle(const protocol::frame& frame);
    void start_job();
    void start_task(awaitable<void> work);
    /// Waits for the step, and returns false if the guest has failed at it, or before.
    awaitable<bool> survive(step which);
    awaitable<void> answer_setup();
    awaitable<void> answer_ping();
    awaitable<void> answer_usage(protocol::ask_usage request);
    awaitable<void> stop_job(std::shared_ptr<guest_job> job);
    awaitable<void> reset();
    awaitable<void> run_job(std::uint64_t id);
    awaitable<int> run_script(std::uint64_t id);
    awaitable<int> run_file_request(std::uint64_t id);

    template <class Message>
    void send(std::uint64_t job_id, Message message) {
        std::string bytes;
        protocol::append_message(bytes, std::move(message));
        send_bytes(job_id, bytes);
    }
    void send_output(std::uint64_t job_id, std::string_view text);
    void send_bytes(std::uint64_t job_id, std::string_view bytes);
    void complete_read();
    void record(const std::string& entry) { engine_.history.push_back(name_ + ' ' + entry); }

    memory_engine& engine_;
    std::string name_;
    bool dead_ = false;
    bool silent_ = false;
    notifier changes_;

    protocol::frame_decoder decoder_;
    std::string output_;
    std::span<char> read_buffer_;
    std::function<void(std::size_t)> on_read_;

    bool is_sandbox_ = false;
    std::optional<clock::time_point> burning_since_; ///< Since when a background process has used a whole CPU.
    bool resetting_ = false;
    std::uint64_t selected_job_ = 0;
    std::string next_script_;
    std::string next_command_;
    std::map<std::uint64_t, std::shared_ptr<guest_job>> jobs_;
    std::map<std::string, std::string> files_;
};

} // namespace testing
