#pragma once

#include "guest/python/interpreter.hpp"
#include "guest/sandbox/shell.hpp"
#include "guest/session_mode.hpp"

#include <map>

namespace cofferdam::guest {

/// Runs jobs concurrently in a leased container. Background processes, persistent shells and interpreters outlive
/// their jobs, so the container is never reset.
class sandbox_mode final : public session_mode {
public:
    /// `process_launcher` must outlive the mode.
    sandbox_mode(const launcher& process_launcher, std::unique_ptr<process_tracker> tracker)
        : launcher_(process_launcher), tracker_(std::move(tracker)), python_(process_launcher, {}) {}

    [[nodiscard]] bool allows(protocol::frame_type request, bool jobs_running) const override;
    [[nodiscard]] bool keeps_processes() const override { return true; }
    void prepare() override { python_.request_worker(); }
    start_result start(job::parameters params, const script_text& script) override;
    void on_job_finished(std::vector<descriptor> open_pipes) override;
    void kill_background_processes() override;
    void end_interpreters() override;
    [[nodiscard]] bool has_ending_interpreters() const override;
    child_exit reap_next_child() override;
    void on_child_exit(const child_exit& child) override;
    void add_poll_fds(std::vector<pollfd>& fds) const override;
    void serve(const pollfd* polled) override;

private:
    start_result start_in_shell(job::parameters params, const script_text& script, std::uint64_t tag);
    start_result start_cell(job::parameters params, const script_text& source, std::uint64_t tag);
    /// Returns the user other than the guest's whom a job for a shell or an interpreter has. If the job cannot be given
    /// to `existing`, which may be null, it sets `failure`.
    std::optional<user_ids> user_for_resident(const protocol::command& command, const script_text& script,
                                              const resident_process* existing,
                                              std::optional<protocol::start_failed>& failure) const;
    /// Starts the template that `command` asks for, for later commands to use. It never waits.
    void keep_template_for(const protocol::command& command);

    const launcher& launcher_;
    std::unique_ptr<process_tracker> tracker_;
    python_template python_;
    clock::duration template_retry_delay_{};
    clock::time_point next_template_retry_;
    descriptor dev_null_ = open_for_reading("/dev/null");
    shared_shell_files shell_files_;
    std::map<std::string, std::shared_ptr<shell>> shells_;
    std::map<std::string, std::shared_ptr<interpreter>> interpreters_;
    /// The output pipes of finished jobs. The guest reads and discards what arrives there, so that a background process
    /// neither blocks nor gets SIGPIPE.
    std::vector<descriptor> background_pipes_;
};

} // namespace cofferdam::guest
