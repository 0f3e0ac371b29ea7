#include "guest/session.hpp"

#include "protocol/codec.hpp"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

#include <sys/signalfd.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

using protocol::frame_type;

int milliseconds_until(clock::time_point time) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(time - clock::now()).count();
    return static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX));
}

template <class Message, class Action>
bool with(std::string_view payload, Action action) {
    const auto message = protocol::decode<Message>(payload);
    if (message) {
        action(*message);
    }
    return message.has_value();
}

} // namespace

void session::run() {
    set_non_blocking(STDIN_FILENO);
    set_non_blocking(STDOUT_FILENO);
    while (step()) {
    }
    if (job_) {
        job_->finish();
    }
}

bool session::step() {
    if (launcher_ && !job_ && !next_job_ && wire_.empty()) {
        std::string{}.swap(wire_);
        domain_.forget_own_memory();
        next_job_.emplace(domain_);
    }
    const bool must_write = wire_.size() > deferred_bytes_;
    const auto streams = job_ ? job_->poll_set() : std::array{pollfd{-1, 0, 0}, pollfd{-1, 0, 0}, pollfd{-1, 0, 0}};
    std::array fds{pollfd{STDIN_FILENO, POLLIN, 0},
                   pollfd{signals_.get(), POLLIN, 0},
                   pollfd{must_write ? STDOUT_FILENO : -1, POLLOUT, 0},
                   streams[0],
                   streams[1],
                   streams[2]};
    if (::poll(fds.data(), fds.size(), milliseconds_until(job_ ? job_->next_tick() : end_of_life_)) < 0) {
        return errno == EINTR;
    }

    if (job_) {
        job_->serve({fds[3], fds[4], fds[5]});
        if (clock::now() >= job_->next_tick()) {
            job_->tick(!must_write);
            deferred_bytes_ = 0;
        }
    }
    if ((fds[0].revents != 0 && !read_frames()) || (fds[1].revents != 0 && !read_signals())) {
        return false;
    }
    if (job_ && fds[1].revents != 0) {
        job_->reap();
    }
    if (job_ && job_->over()) {
        job_->finish();
        job_.reset();
        reset();
    }
    return flush() && (job_ || !wire_.empty() || clock::now() < end_of_life_);
}

bool session::read_frames() {
    const auto space = decoder_.prepare();
    const auto size = ::read(STDIN_FILENO, space.data(), space.size());
    if (size <= 0) {
        return size < 0 && errno == EAGAIN;
    }
    decoder_.commit(static_cast<std::size_t>(size));
    while (const auto frame = decoder_.next()) {
        if (!handle(*frame)) {
            return false;
        }
    }
    return !decoder_.corrupt();
}

bool session::handle(const protocol::frame& frame) {
    switch (frame.type) {
    case frame_type::setup:
        return !launcher_ && with<protocol::setup>(frame.payload, [&](const auto& setup) { open(setup); });
    case frame_type::ping:
        protocol::append_frames(wire_, frame_type::pong);
        return true;
    case frame_type::script_part:
        script_.append(frame.payload);
        return true;
    case frame_type::command_part:
        command_ += frame.payload;
        return true;
    case frame_type::start:
        return launcher_ && !job_ &&
               with<protocol::command>(std::exchange(command_, {}), [&](const auto& command) { start(command); });
    default:
        return !job_ || handle_for_job(frame);
    }
}

bool session::handle_for_job(const protocol::frame& frame) {
    switch (frame.type) {
    case frame_type::input:
        job_->add_input(frame.payload);
        return true;
    case frame_type::input_end:
        job_->end_input();
        return true;
    case frame_type::output_credit:
        return with<protocol::output_credit>(frame.payload, [&](const auto& credit) { job_->grant(credit); });
    case frame_type::signal:
        return with<protocol::signal>(frame.payload,
                                      [&](const auto& signal) { job_->signal(static_cast<int>(signal.number)); });
    case frame_type::stop:
        return with<protocol::stop>(frame.payload, [&](const auto& stop) { job_->stop(stop.gently); });
    default:
        return false;
    }
}

bool session::read_signals() {
    signalfd_siginfo info{};
    return ::read(signals_.get(), &info, sizeof info) < 0 || info.ssi_signo == SIGCHLD;
}

bool session::flush() {
    if (wire_.size() <= deferred_bytes_) {
        return true;
    }
    deferred_bytes_ = 0;
    const auto written = ::write(STDOUT_FILENO, wire_.data(), wire_.size());
    if (written < 0) {
        return errno == EAGAIN;
    }
    wire_.erase(0, static_cast<std::size_t>(written));
    if (channel_ && wire_.empty()) {
        const auto socket = std::move(channel_);
        return ::dup2(socket.get(), STDIN_FILENO) >= 0 && ::dup2(socket.get(), STDOUT_FILENO) >= 0;
    }
    return true;
}

void session::open(const protocol::setup& setup) {
    auto hello = domain_.open(setup);
    end_of_life_ = clock::now() + std::chrono::milliseconds{setup.lifetime_ms};
    reusable_ = setup.reusable;
    if (hello.problem.empty()) {
        launcher_.emplace();
        if (setup.warm_up) {
            launcher_->warm_up();
        }
    }
    if (!setup.channel.empty()) {
        channel_ = connect_to_socket(setup.channel);
        hello.on_channel = static_cast<bool>(channel_);
    }
    protocol::append_message(wire_, std::move(hello));
}

void session::start(const protocol::command& command) {
    const auto script = std::exchange(script_, {});
    auto ready = next_job_ ? std::move(*next_job_) : job::preparation{domain_};
    next_job_.reset();
    const int input = command.has_input ? ready.in.read.get() : null_.get();
    const auto now = clock::now();
    domain_.offer_to_oom_killer(true);
    const auto child = launcher_->launch(command, script, {input, ready.out.write.get(), ready.err.write.get()});
    domain_.offer_to_oom_killer(false);
    if (child.failure) {
        protocol::append_message(wire_, *child.failure);
        reset();
        return;
    }
    const bool wire_was_empty = wire_.empty();
    protocol::append_message(wire_, protocol::started{::access(".", W_OK | X_OK) == 0});
    if (wire_was_empty && !command.announce_start) {
        deferred_bytes_ = wire_.size();
    }
    job_.emplace(domain_, wire_, command, std::move(ready), child.pid, now);
}

void session::reset() {
    if (!reusable_) {
        return;
    }
    // The host handles the result meanwhile.
    flush();
    auto doubt = domain_.find_difference();
    if (!doubt.empty()) {
        domain_.wipe();
        doubt = domain_.find_difference();
    }
    protocol::append_message(wire_, protocol::reset_done{std::move(doubt)});
}

} // namespace cofferdam::guest
