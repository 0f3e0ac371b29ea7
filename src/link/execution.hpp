#pragma once

#include "link/guest_link.hpp"
#include "link/outcome.hpp"
#include "link/output_buffer.hpp"
#include "link/streams.hpp"

namespace cofferdam {

/// One command on one link: its streams, its deadline, and the steps that stop it.
class execution {
public:
    struct plan {
        bool streaming = false;      ///< All output goes to `pending_output`, at its reader's pace.
        bool keep_container = false; ///< Give the guest a moment to stop the command before the engine is asked.
        std::chrono::milliseconds stop_timeout{};
        std::function<bool()> cancelled; ///< Asked after each notice of `wake`.
        std::function<void()> on_progress;
    };

    /// `asked` outlives this. Whoever changes something here notifies `wake`.
    execution(const request::settings& asked, shared_event wake, plan how);

    /// Returns or throws only once the command's processes are gone, but for `errc::stop_unconfirmed`.
    /// `outcome` gets the output in either case.
    awaitable<void> run(guest_link& link, result& outcome);

    [[nodiscard]] bool started() const { return started_.has_value(); }
    [[nodiscard]] bool workspace_writable() const { return !started_ || started_->workspace_writable; }
    /// The guest has said that the command is over, and so goes on to its reset.
    [[nodiscard]] bool concluded() const { return finished_ || refused_; }

    input_queue& pending_input() { return input_; }
    output_queue& pending_output() { return output_; }
    void signal(int number) { signals_.push_back(number); }

private:
    enum class phase { running, terminating, asked, killed, given_up };

    void send_command(guest_link& link) const;
    void send_pending(guest_link& link);
    bool handle(const protocol::frame& frame);
    bool handle_output(stream which, std::string_view bytes);
    void check_stop(guest_link& link);
    void escalate(guest_link& link);
    awaitable<void> account_for_loss(guest_link& link, result& outcome);

    const request::settings& asked_;
    shared_event wake_;
    plan plan_;

    input_queue input_;
    output_queue output_;
    std::array<output_buffer, 2> kept_;
    std::vector<int> signals_;

    phase phase_ = phase::running;
    stop_reason reason_ = stop_reason::none;
    clock::time_point began_;
    clock::time_point deadline_; ///< Of the present phase.

    std::optional<protocol::started> started_;
    std::optional<protocol::start_failed> refused_;
    std::optional<protocol::finished> finished_;
};

} // namespace cofferdam
