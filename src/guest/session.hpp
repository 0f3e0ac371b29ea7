#pragma once

#include "guest/domain.hpp"
#include "guest/job.hpp"
#include "guest/launcher.hpp"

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
    bool read_frames();
    bool handle(const protocol::frame& frame);
    bool handle_for_job(const protocol::frame& frame);
    bool read_signals();
    bool flush();

    void open(const protocol::setup& setup);
    void start(const protocol::command& command);
    void reset();

    domain& domain_;
    descriptor signals_;
    protocol::frame_decoder decoder_;
    std::string wire_;
    descriptor channel_; ///< Becomes stdin and stdout once `hello` has gone out.
    /// A lone `started` waits for company: each write wakes every process between the guest and the host.
    std::size_t deferred_bytes_ = 0;

    clock::time_point end_of_life_ = clock::now() + std::chrono::minutes{10};
    bool reusable_ = false;
    std::optional<launcher> launcher_;
    script_text script_;
    std::string command_;
    descriptor null_ = open_for_reading("/dev/null");
    std::optional<job::preparation> next_job_;
    std::optional<job> job_;
};

} // namespace cofferdam::guest
