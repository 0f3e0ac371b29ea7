#pragma once

#include "connection/cell_outputs.hpp"
#include "connection/channel.hpp"
#include "connection/input_queue.hpp"
#include "connection/job_spec.hpp"
#include "connection/outcome.hpp"
#include "connection/output_buffer.hpp"
#include "connection/output_sink.hpp"

namespace cofferdam {

/// One job on one channel: its streams, its deadline, and the steps that stop it.
class execution {
public:
    /// Queues the job on `link`, and sends nothing until `run`. `on_progress` is called whenever the job may have
    /// started, written output or taken input. The channel, the sink and the operation must outlive `run`.
    execution(
        channel& link, job_spec job, output_sink& sink, job_context context, std::function<void()> on_progress = [] {});

    /// Runs the job and fills in `outcome`, which gets the output even if this throws. It returns or throws only once
    /// the job's processes are gone, except with `errc::stop_unconfirmed`.
    awaitable<void> run(result& outcome);

    /// The guest's message that the job has started, and its report of the end, once they have come.
    [[nodiscard]] const std::optional<protocol::started>& started() const { return started_; }
    [[nodiscard]] const std::optional<protocol::finished>& finished() const { return finished_; }
    [[nodiscard]] bool killed_container() const { return phase_ >= phase::killing_container; }

    [[nodiscard]] const input_queue& input() const { return input_; }
    /// Adds to a streamed stdin, and returns the value that `input().sent()` has once these bytes are on their way.
    std::uint64_t write_input(std::string bytes);
    void close_input();
    void signal(int number);
    void resize(protocol::resize size);
    /// Stops the job as a cancellation does.
    void abort();
    /// Has `run` send pending input, signals and the sink's credit.
    void wake() { context_.op.changes().notify(); }

private:
    enum class phase { running, terminating, stopping, killing_container, given_up };

    void queue_job();
    /// Checks the deadline, sends what is pending and handles the guest's frames. Returns true once the job is over.
    bool advance();
    void send_pending();
    bool handle(const protocol::frame& frame);
    bool handle_output(stream source, std::string_view bytes);
    [[nodiscard]] bool output_over_limit() const;
    [[nodiscard]] std::optional<limit_kind> find_passed_limit() const;
    void check_stop();
    void escalate();
    awaitable<void> report_lost_container(result& outcome);

    channel& link_;
    job_spec job_;
    // These three are made first, since the command itself is moved to the guest.
    std::string cwd_ = job_.command.cwd;
    std::uint64_t cpu_limit_us_ = job_.command.cpu_limit_us;
    cell_outputs displayed_{job_.command.display_limit};
    output_sink& sink_;
    job_context context_;
    std::function<void()> on_progress_;

    input_queue input_;
    std::array<output_buffer, 2> captured_;
    std::vector<int> signals_;
    std::optional<protocol::resize> new_size_;
    bool aborted_ = false;

    phase phase_ = phase::running;
    stop_reason reason_ = stop_reason::none;
    std::optional<limit_kind> passed_limit_;
    clock::time_point start_time_ = clock::now();
    clock::time_point deadline_; ///< When the current phase ends.
    std::optional<protocol::started> started_;
    std::optional<protocol::start_failed> start_failed_;
    protocol::progress used_; ///< What the guest has last said that the job has used.
    std::optional<protocol::finished> finished_;
};

} // namespace cofferdam
