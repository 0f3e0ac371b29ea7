#pragma once

#include "guest/pod/confinement.hpp"
#include "guest/sandbox/sandbox.hpp"
#include "guest/stream_cipher.hpp"
#include "guest/tunnel.hpp"

namespace cofferdam::guest {

/// The guest's end of the conversation, on stdin and stdout.
class session {
public:
    /// `signals` is a signalfd. Any signal on it but SIGCHLD ends the session.
    session(domain& where, descriptor signals) : domain_(where), signals_(std::move(signals)) {}

    /// Returns, with no process left, when the host goes away or the lifetime is over.
    void run();

private:
    bool step();
    bool wait();
    void serve_jobs();
    void finish_jobs();
    void stay_for_files();
    void quiesce();
    /// Tells the jobs and the shells of the result of `collect_child`. Returns whether a child had died.
    bool report_death(const dead_child& child);
    /// Tells the jobs of the children that have died.
    void reap();
    bool read_frames();
    bool handle(const protocol::frame& frame);
    bool handle_for_job(job& one, const protocol::frame& frame);
    bool read_signals();
    bool flush();

    void open(const protocol::setup& setup);
    /// Gives the gaps.
    std::vector<std::string> confine(const protocol::setup& setup);
    void lease(const protocol::lease& terms);
    void start(const protocol::command& command);
    start_result start_alone(job::setting given, const script_text& script);
    /// What `write` puts on the wire, if anything, is of that job.
    template <class Write>
    void as_job(std::uint64_t id, Write write);
    void reset();

    domain& domain_;
    descriptor signals_;
    protocol::frame_decoder decoder_;
    std::string wire_;
    std::optional<stream_cipher> cipher_;
    std::size_t encrypted_bytes_ = 0;
    loopback_keeper loopback_;
    descriptor channel_; ///< Becomes stdin and stdout once `hello` has gone out.
    /// A lone `started` waits for company: each write wakes every process between the guest and the host.
    std::size_t deferred_bytes_ = 0;

    clock::time_point end_of_life_ = clock::now() + std::chrono::minutes{10};
    bool reusable_ = false;
    bool quiesced_ = false;
    std::optional<launcher> launcher_;
    script_text script_;
    std::string command_;
    descriptor null_ = open_for_reading("/dev/null");
    std::optional<job::preparation> next_job_;
    bool more_ = false; ///< Of the last command.
    std::optional<sandbox> sandbox_;
    std::optional<tunnel> tunnel_;
    std::size_t tunnel_fds_ = 0;                         ///< Where its own begin.
    std::map<std::uint64_t, std::unique_ptr<job>> jobs_; ///< One at most, but in a sandbox.
    std::uint64_t receiving_for_ = 0;
    std::uint64_t sending_for_ = 0;
    std::vector<pollfd> polled_; ///< The session's own, three for each job, the sandbox's and the tunnel's.
};

} // namespace cofferdam::guest
