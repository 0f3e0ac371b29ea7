#include "guest/session.hpp"

#include "protocol/codec.hpp"

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam::guest {
namespace {

using protocol::frame_type;

constexpr std::size_t own_fds = 4;

/// How long the guest stays after a job, even beyond its lifetime. The host may still want to fetch that job's files.
/// The wait is bounded so that the guest of a frozen host ends.
constexpr std::chrono::minutes time_to_fetch_files{15};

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
    // A sandbox's processes end with the guest, which is their PID 1.
    if (!sandbox_ && !jobs_.empty()) {
        jobs_.begin()->second->finish();
    }
}

template <class Write>
void session::as_job(std::uint64_t id, Write write) {
    const auto before = wire_.size();
    if (id != sending_for_) {
        protocol::append_message(wire_, protocol::select{id});
    }
    const auto selected = wire_.size();
    write();
    if (wire_.size() == selected) {
        wire_.resize(before);
    } else {
        sending_for_ = id;
    }
}

bool session::step() {
    if (launcher_ && jobs_.empty() && !next_job_ && wire_.empty()) {
        std::string{}.swap(wire_);
        domain_.forget_own_memory();
        next_job_ = sandbox_ ? job::preparation{} : job::preparation::with_pipes(domain_);
    }
    if (!wait()) {
        return errno == EINTR;
    }
    if (polled_[3].revents != 0) {
        loopback_.serve();
    }
    serve_jobs();
    // Deaths first, so that a shell that has died gets no command.
    if (polled_[1].revents != 0) {
        if (!read_signals()) {
            return false;
        }
        reap();
    }
    if (polled_[0].revents != 0 && !read_frames()) {
        return false;
    }
    // A host that is late to close its sandbox can still fetch the workspace.
    if (sandbox_ && !quiesced_ && clock::now() >= end_of_life_) {
        quiesce();
    }
    finish_jobs();
    return flush() && (clock::now() < end_of_life_ || (!sandbox_ && (!jobs_.empty() || !wire_.empty())));
}

bool session::wait() {
    polled_ = {pollfd{STDIN_FILENO, POLLIN, 0}, pollfd{signals_.get(), POLLIN, 0},
               pollfd{wire_.size() > deferred_bytes_ ? STDOUT_FILENO : -1, POLLOUT, 0},
               pollfd{loopback_.poll_fd(), POLLIN, 0}};
    auto deadline = sandbox_ || jobs_.empty() ? end_of_life_ : clock::time_point::max();
    for (const auto& [id, one] : jobs_) {
        std::ranges::copy(one->poll_set(), std::back_inserter(polled_));
        deadline = std::min(deadline, one->next_tick());
    }
    if (sandbox_) {
        sandbox_->add_to(polled_);
    }
    if (tunnel_) {
        tunnel_fds_ = polled_.size();
        tunnel_->add_to(polled_);
    }
    return ::poll(polled_.data(), polled_.size(), milliseconds_until(deadline)) >= 0;
}

void session::serve_jobs() {
    const bool wire_is_idle = wire_.size() <= deferred_bytes_;
    const auto* polled = polled_.data() + own_fds;
    for (const auto& [id, one] : jobs_) {
        auto& current = *one;
        as_job(id, [&] {
            current.serve(std::exchange(polled, polled + 3));
            if (clock::now() >= current.next_tick()) {
                current.tick(wire_is_idle);
                deferred_bytes_ = 0;
            }
        });
    }
    if (sandbox_) {
        sandbox_->serve(polled);
    }
    if (tunnel_) {
        tunnel_->serve(&polled_[tunnel_fds_]);
    }
}

void session::finish_jobs() {
    for (auto next = jobs_.begin(); next != jobs_.end();) {
        if (!next->second->over()) {
            ++next;
            continue;
        }
        std::vector<descriptor> held;
        as_job(next->first, [&] { held = next->second->finish(); });
        next = jobs_.erase(next);
        stay_for_files();
        if (sandbox_) {
            sandbox_->adopt(std::move(held));
        } else if (tunnel_) {
            tunnel_->drop_all();
        }
        reset();
    }
}

void session::stay_for_files() {
    if (!sandbox_ || quiesced_) {
        end_of_life_ = std::max(end_of_life_, clock::now() + time_to_fetch_files);
    }
}

void session::quiesce() {
    reap();
    for (const auto& [id, one] : jobs_) {
        one->note_quiesce();
    }
    // Every orphan becomes the guest's child, so having no child proves that no process is left.
    do {
        domain_.kill_processes();
    } while (report_death(collect_child(0)));
    domain_.wipe();
    quiesced_ = true;
    stay_for_files();
}

bool session::report_death(const dead_child& child) {
    for (const auto& [id, one] : jobs_) {
        one->on_death(child);
    }
    if (child.pid > 0 && sandbox_) {
        sandbox_->on_death(child);
    }
    return child.pid > 0;
}

void session::reap() {
    // Bounded, so that an endless supply of orphans cannot keep the guest from its host.
    for (int left = 1024; left > 0; --left) {
        if (!report_death(collect_child(WNOHANG))) {
            return;
        }
    }
    ::kill(::getpid(), SIGCHLD);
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
    case frame_type::lease:
        return launcher_ && jobs_.empty() && !sandbox_ &&
               with<protocol::lease>(frame.payload, [&](const auto& terms) { lease(terms); }) && sandbox_;
    case frame_type::quiesce:
        quiesce();
        return true;
    case frame_type::select:
        return with<protocol::select>(frame.payload, [&](const auto& select) { receiving_for_ = select.job; });
    case frame_type::tunnel_event:
    case frame_type::tunnel_data:
        return tunnel_ && tunnel_->handle(frame);
    case frame_type::script_part:
        script_.append(frame.payload);
        return true;
    case frame_type::command_part:
        command_ += frame.payload;
        return true;
    case frame_type::start:
        return launcher_ && (sandbox_ ? !jobs_.contains(receiving_for_) : jobs_.empty()) &&
               with<protocol::command>(std::exchange(command_, {}), [&](const auto& command) { start(command); });
    default:
        const auto found = jobs_.find(receiving_for_);
        return found == jobs_.end() || handle_for_job(*found->second, frame);
    }
}

bool session::handle_for_job(job& one, const protocol::frame& frame) {
    switch (frame.type) {
    case frame_type::input:
        one.add_input(frame.payload);
        return true;
    case frame_type::input_end:
        one.end_input();
        return true;
    case frame_type::output_credit:
        return with<protocol::output_credit>(frame.payload, [&](const auto& credit) { one.grant(credit); });
    case frame_type::signal:
        return with<protocol::signal>(frame.payload,
                                      [&](const auto& signal) { one.signal(static_cast<int>(signal.number)); });
    case frame_type::resize:
        return with<protocol::resize>(frame.payload, [&](const auto& size) { one.resize(size); });
    case frame_type::stop:
        reap();
        return with<protocol::stop>(frame.payload, [&](const auto& stop) { one.stop(stop.gently); });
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
    if (cipher_) {
        cipher_->apply(std::span{wire_}.subspan(std::exchange(encrypted_bytes_, wire_.size())));
    }
    const auto written = ::write(STDOUT_FILENO, wire_.data(), wire_.size());
    if (written < 0) {
        return errno == EAGAIN;
    }
    wire_.erase(0, static_cast<std::size_t>(written));
    encrypted_bytes_ = wire_.size();
    if (channel_ && wire_.empty()) {
        const auto socket = std::move(channel_);
        return ::dup2(socket.get(), STDIN_FILENO) >= 0 && ::dup2(socket.get(), STDOUT_FILENO) >= 0;
    }
    return true;
}

void session::open(const protocol::setup& setup) {
    // First, since the domain notes the guest's limits.
    const bool limited = setup.max_processes == 0 || limit_processes(setup.max_processes);
    auto hello = domain_.open(setup);
    end_of_life_ = clock::now() + std::chrono::milliseconds{setup.lifetime_ms};
    reusable_ = setup.reusable;
    if ((setup.api_bridge || setup.proxy) && !tunnel_.emplace(wire_).listen(setup)) {
        hello.problem = describe("cannot listen on the loopback", errno);
    }
    if (hello.problem.empty()) {
        launcher_.emplace();
        if (setup.warm_up) {
            launcher_->warm_up();
        }
    }
    hello.gaps = confine(setup);
    if (!limited) {
        hello.gaps.emplace_back("pids");
    }
    if (!setup.channel.empty()) {
        channel_ = connect_to_socket(setup.channel);
        hello.on_channel = static_cast<bool>(channel_);
    }
    protocol::append_message(wire_, std::move(hello));
}

std::vector<std::string> session::confine(const protocol::setup& setup) {
    if (!setup.stream_key.empty()) {
        cipher_.emplace(setup.stream_key);
    }
    std::vector<std::string> gaps;
    if (setup.loopback_only && !loopback_.install()) {
        gaps.emplace_back("network-policy");
    }
    if (setup.must_outlive_oom && dies_as_a_group()) {
        gaps.emplace_back("oom-group");
    }
    return gaps;
}

void session::lease(const protocol::lease& terms) {
    if (auto all = domain_.make_roster()) {
        sandbox_.emplace(*launcher_, std::move(all));
        reusable_ = false;
        end_of_life_ = clock::now() + std::chrono::milliseconds{terms.lifetime_ms};
    }
}

start_result session::start_alone(job::setting given, const script_text& script) {
    auto& ready = given.ready;
    ready = next_job_ ? std::move(*next_job_) : job::preparation::with_pipes(domain_);
    const int input = given.command.has_input ? ready.in.read.get() : null_.get();
    const auto child = launcher_->launch(given.command, script, {input, ready.out.write.get(), ready.err.write.get()});
    if (child.failure) {
        return {.running = nullptr, .failure = *child.failure};
    }
    given.pid = child.pid;
    return {.running = make_sole_job(std::move(given))};
}

void session::start(const protocol::command& command) {
    const auto script = std::exchange(script_, {});
    job::setting given{domain_, wire_, command, {}, 0, clock::now()};
    domain_.offer_to_oom_killer(true);
    auto begun = sandbox_ ? sandbox_->start(std::move(given), script) : start_alone(std::move(given), script);
    domain_.offer_to_oom_killer(false);
    next_job_.reset();
    more_ = command.more;
    if (!begun.running) {
        as_job(receiving_for_, [&] { protocol::append_message(wire_, begun.failure); });
        stay_for_files();
        reset();
        return;
    }
    const bool wire_was_empty = wire_.empty();
    const protocol::started news{::access(".", W_OK | X_OK) == 0, begun.new_shell};
    as_job(receiving_for_, [&] { protocol::append_message(wire_, news); });
    if (wire_was_empty && !command.announce_start) {
        deferred_bytes_ = wire_.size();
    }
    jobs_[receiving_for_] = std::move(begun.running);
}

void session::reset() {
    if (!reusable_ || more_) {
        return;
    }
    // The host handles the result meanwhile.
    flush();
    const auto tunnelled = tunnel_ ? tunnel_->accepted() : 0;
    auto doubt = domain_.find_difference(tunnelled);
    if (!doubt.empty()) {
        domain_.wipe();
        doubt = domain_.find_difference(tunnelled);
    }
    protocol::append_message(wire_, protocol::reset_done{std::move(doubt)});
}

} // namespace cofferdam::guest
