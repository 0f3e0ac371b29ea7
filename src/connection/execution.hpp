#pragma once

#include "connection/channel.hpp"
#include "connection/outcome.hpp"
#include "connection/output_buffer.hpp"
#include "connection/streams.hpp"

namespace cofferdam {

/// As NAME=value.
std::vector<std::string> as_variables(const std::map<std::string, std::string>& env);
/// Adds those of `more` whose names `variables` lacks.
void add_missing(std::vector<std::string>& variables, const std::map<std::string, std::string>& more);

/// One command on one channel: its streams, its deadline, and the steps that stop it.
class execution {
public:
    struct plan {
        bool streaming = false;      ///< All output goes to `pending_output`, at its reader's pace.
        bool keep_container = false; ///< Give the guest a moment to stop the command before the engine is asked.
        std::chrono::milliseconds guest_grace{}; ///< That moment.
        std::chrono::milliseconds stop_timeout{};
        std::function<bool()> cancelled; ///< Asked after each notice of `wake`.
        std::function<void()> on_progress;
        std::function<void(stream, std::string_view)> tap; ///< If set, it gets all output as it comes.
        protocol::command base;                            ///< Its `env` and `cwd`, and what the request does not say.
    };

    /// `asked` outlives this. Whoever changes something here notifies `wake`.
    execution(const request::settings& asked, shared_event wake, plan how);

    /// Returns or throws only once the command's processes are gone, but for `errc::stop_unconfirmed`.
    /// `outcome` gets the output in either case.
    awaitable<void> run(channel& link, result& outcome);

    [[nodiscard]] bool started() const { return started_.has_value(); }
    [[nodiscard]] bool workspace_writable() const { return !started_ || started_->workspace_writable; }
    /// The guest has said that the command is over, and so goes on to its reset.
    [[nodiscard]] bool concluded() const { return finished_ || refused_; }

    [[nodiscard]] bool killed_container() const { return phase_ >= phase::killed; }
    [[nodiscard]] bool new_shell() const { return started_ && started_->new_shell; }
    [[nodiscard]] bool shell_lost() const { return finished_ && finished_->shell_lost; }

    input_queue& pending_input() { return input_; }
    output_queue& pending_output() { return output_; }
    void signal(int number) { signals_.push_back(number); }
    void resize(protocol::resize size) { new_size_ = size; }

private:
    enum class phase { running, terminating, asked, killed, given_up };

    void send_command(channel& link) const;
    void send_pending(channel& link);
    bool handle(const protocol::frame& frame);
    bool handle_output(stream which, std::string_view bytes);
    void check_stop(channel& link);
    void escalate(channel& link);
    awaitable<void> account_for_loss(channel& link, result& outcome);

    const request::settings& asked_;
    shared_event wake_;
    plan plan_;

    input_queue input_;
    output_queue output_;
    std::array<output_buffer, 2> kept_;
    std::vector<int> signals_;
    std::optional<protocol::resize> new_size_;

    phase phase_ = phase::running;
    stop_reason reason_ = stop_reason::none;
    clock::time_point began_;
    clock::time_point deadline_; ///< Of the present phase.

    std::optional<protocol::started> started_;
    std::optional<protocol::start_failed> refused_;
    std::optional<protocol::finished> finished_;
};

} // namespace cofferdam
