#include "guest/session.hpp"

#include "guest/erase_memory.hpp"
#include "guest/jobs/exclusive_mode.hpp"
#include "guest/reset_steps.hpp"
#include "guest/sandbox/sandbox_mode.hpp"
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

/// The positions in the poll set.
enum poll_index : std::size_t { stdin_index, signals_index, stdout_index, guards_index, first_job_index };

/// How long the guest waits for killed processes while none of them exits.
constexpr std::chrono::seconds kill_timeout{2};
constexpr std::chrono::seconds interpreter_end_timeout{2};

/// How long a Python template may take to start. The host waits 5 s for a reset, and by default 60 s for a container.
constexpr std::chrono::seconds first_helper_timeout{20};
constexpr std::chrono::seconds later_helper_timeout{4};

int milliseconds_until(clock::time_point time) {
    const auto remaining = std::chrono::ceil<std::chrono::milliseconds>(time - clock::now()).count();
    return static_cast<int>(std::clamp<std::int64_t>(remaining, 0, INT_MAX));
}

/// Decodes `payload` and passes the message to `handler`. Returns false if the payload is malformed.
template <class Message, class Handler>
bool dispatch(std::string_view payload, Handler handler) {
    const auto message = protocol::decode<Message>(payload);
    if (message) {
        handler(*message);
    }
    return message.has_value();
}

} // namespace

void session::run() {
    set_non_blocking(STDIN_FILENO);
    set_non_blocking(STDOUT_FILENO);
    while (step()) {
        if (std::exchange(holds_old_bytes_, false) && step_enabled("erase-memory")) {
            decoder_.erase_consumed();
            erase_stack();
        }
    }
    // What a sandbox's finished jobs have left in the background ends with the guest, which is its PID 1.
    if (!jobs_.empty()) {
        kill_all_processes();
    }
}

// This is never inlined, so that its part of the stack can be erased.
[[gnu::noinline]] bool session::step() {
    prepare_if_idle();
    if (!wait_for_events()) {
        return errno == EINTR;
    }
    serve_descriptors();
    // Exits are handled before frames, so that a shell that has died is given no command.
    if (poll_fds_[signals_index].revents != 0 && !read_signal()) {
        return false;
    }
    if (poll_fds_[stdin_index].revents != 0 && !read_frames()) {
        return false;
    }
    if (lifetime_.must_quiesce()) {
        quiesce();
    }
    enforce_limits();
    if (usage_ && usage_->passes_budget()) {
        halt();
    }
    halt_once_interpreters_have_ended();
    finish_jobs();
    if (usage_) {
        usage_->report(
            {.has_processes = has_children_, .has_jobs = !jobs_.empty(), .is_sending = writer_.needs_flush()});
    }
    if (!writer_.flush()) {
        return false;
    }
    // A pending reset waits until `finished` has been written, so that the host handles the result meanwhile.
    if (reset_pending_ && !has_jobs() && writer_.empty() && !reset()) {
        return false;
    }
    return !lifetime_.must_exit(has_jobs());
}

void session::prepare_if_idle() {
    if (mode_ && !prepared_ && !has_jobs() && writer_.empty()) {
        writer_.release_buffer();
        reported_cpu_us_ = mode_->keeps_processes() ? environment_.commands_cpu_us() : 0;
        environment_.reset_peak_memory();
        mode_->prepare();
        prepared_ = true;
    }
}

bool session::wait_for_events() {
    poll_fds_.resize(first_job_index);
    poll_fds_[stdin_index] = {STDIN_FILENO, POLLIN, 0};
    poll_fds_[signals_index] = {signals_.get(), POLLIN, 0};
    poll_fds_[stdout_index] = {writer_.needs_flush() ? STDOUT_FILENO : -1, POLLOUT, 0};
    poll_fds_[guards_index] = {guards_ ? guards_->poll_fd() : -1, POLLIN, 0};
    auto deadline =
        std::min(lifetime_.next_deadline(has_jobs()), must_watch() ? guards_->next_check() : clock::time_point::max());
    if (usage_) {
        deadline = std::min({deadline, usage_->next_deadline(has_children_), halt_at_});
    }
    for (const auto& [id, running] : jobs_) {
        std::ranges::copy(running->poll_fds(), std::back_inserter(poll_fds_));
        deadline = std::min(deadline, running->next_tick());
    }
    if (mode_) {
        mode_->add_poll_fds(poll_fds_);
    }
    if (tunnel_) {
        first_tunnel_fd_ = poll_fds_.size();
        // Killed clients make room, and the requests that they had queued must not reach a server after the stop.
        const auto killed = [](const auto& entry) { return entry.second->killed_container_processes(); };
        tunnel_->add_poll_fds(poll_fds_, std::ranges::none_of(jobs_, killed));
    }
    return ::poll(poll_fds_.data(), poll_fds_.size(), milliseconds_until(deadline)) >= 0;
}

void session::serve_descriptors() {
    if (poll_fds_[guards_index].revents != 0) {
        guards_->serve();
    }
    const bool connection_idle = !writer_.needs_flush();
    const auto* polled = poll_fds_.data() + first_job_index;
    for (const auto& entry : jobs_) {
        auto& running = *entry.second;
        writer_.append_for_job(entry.first, [&] {
            running.serve(polled);
            if (clock::now() >= running.next_tick()) {
                running.tick(connection_idle);
                writer_.stop_deferring();
            }
        });
        polled += job::poll_fd_count;
    }
    if (mode_) {
        mode_->serve(polled);
    }
    if (tunnel_) {
        tunnel_->serve(&poll_fds_[first_tunnel_fd_]);
    }
}

bool session::read_signal() {
    signalfd_siginfo info{};
    if (::read(signals_.get(), &info, sizeof info) >= 0 && info.ssi_signo != SIGCHLD) {
        return false;
    }
    reap_children();
    return true;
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

bool session::must_watch() const {
    return guards_ && (!jobs_.empty() || (has_children_ && mode_->keeps_processes()) || guards_->is_scanning());
}

void session::enforce_limits() {
    if (!must_watch()) {
        return;
    }
    const bool ending = std::ranges::any_of(jobs_, [](const auto& entry) { return entry.second->has_exited(); });
    const auto limit = guards_->check(ending);
    if (limit == protocol::watched_limit::none) {
        return;
    }
    unreported_limit_ = jobs_.empty() ? limit : unreported_limit_;
    for (const auto& [id, running] : jobs_) {
        running->stop_at_limit(limit);
    }
    mode_->kill_background_processes();
}

void session::finish_jobs() {
    for (auto entry = jobs_.begin(); entry != jobs_.end();) {
        auto& ending = *entry->second;
        if (!ending.ready_to_finish() || (guards_ && guards_->undecided() && !ending.was_asked_to_stop())) {
            ++entry;
            continue;
        }
        std::vector<descriptor> open_pipes;
        writer_.append_for_job(entry->first, [&] { open_pipes = ending.finish(); });
        const bool died_for_memory = ending.died_for_memory();
        entry = jobs_.erase(entry);
        for (const auto& [id, other] : jobs_) {
            if (died_for_memory) {
                other->excuse_oom_kill(environment_.counters().oom_kills);
            }
        }
        lifetime_.on_job_end();
        mode_->on_job_finished(std::move(open_pipes));
    }
}

bool session::handle(const protocol::frame& frame) {
    switch (frame.type) {
    case frame_type::setup:
        return !mode_ && dispatch<protocol::setup>(frame.payload, [&](const auto& setup) { set_up(setup); });
    case frame_type::ping:
        protocol::append_frames(writer_.buffer(), frame_type::pong);
        return true;
    case frame_type::become_sandbox: {
        const auto lease = protocol::decode<protocol::become_sandbox>(frame.payload);
        return allows(frame.type) && lease && become_sandbox(*lease);
    }
    case frame_type::reset:
        if (!allows(frame.type)) {
            return false;
        }
        reset_pending_ = true;
        // The flush sends a `start_failed` ahead of the reset's work.
        return has_jobs() || (writer_.flush() && reset());
    case frame_type::ask_activity:
        report_activity();
        return true;
    case frame_type::ask_usage:
        return usage_ &&
               dispatch<protocol::ask_usage>(frame.payload, [&](const auto& request) { on_usage_request(request); });
    case frame_type::quiesce:
        quiesce();
        return true;
    case frame_type::select:
        return dispatch<protocol::select>(frame.payload, [&](const auto& select) { selected_job_ = select.job; });
    case frame_type::tunnel_event:
    case frame_type::tunnel_data:
        return tunnel_ && tunnel_->handle(frame);
    case frame_type::script_part:
        next_script_->append(frame.payload);
        return true;
    case frame_type::command_part:
        next_command_ += frame.payload;
        return true;
    case frame_type::start:
        return allows(frame.type) && !jobs_.contains(selected_job_) && !waiting_.contains(selected_job_) &&
               dispatch<protocol::command>(std::exchange(next_command_, {}),
                                           [&](const auto& command) { accept_job(command); });
    default:
        if (waiting_.contains(selected_job_)) {
            return handle_waiting_frame(frame);
        }
        // Frames for a job that has finished are ignored.
        const auto found = jobs_.find(selected_job_);
        return found == jobs_.end() || handle_job_frame(*found->second, frame);
    }
}

bool session::handle_job_frame(job& target, const protocol::frame& frame) {
    switch (frame.type) {
    case frame_type::input:
        target.add_input(frame.payload);
        return true;
    case frame_type::input_end:
        target.end_input();
        return true;
    case frame_type::output_credit:
        return dispatch<protocol::output_credit>(frame.payload, [&](const auto& credit) { target.add_credit(credit); });
    case frame_type::signal:
        return dispatch<protocol::signal>(frame.payload,
                                          [&](const auto& signal) { target.signal(static_cast<int>(signal.number)); });
    case frame_type::resize:
        return dispatch<protocol::resize>(frame.payload, [&](const auto& size) { target.resize(size); });
    case frame_type::stop:
        reap_children();
        return dispatch<protocol::stop>(frame.payload, [&](const auto& stop) { target.stop(stop.gently); });
    default:
        return false;
    }
}

bool session::allows(frame_type request) const {
    return mode_ && !reset_pending_ && mode_->allows(request, has_jobs());
}

void session::set_up(const protocol::setup& setup) {
    // This comes first, because the environment records the guest's limits.
    const bool processes_limited = setup.max_processes == 0 || limit_processes(setup);
    if (environment_.is_container()) {
        guards_.emplace(environment_, setup);
    }
    auto hello = environment_.set_up(setup);
    lifetime_.exit_after(std::chrono::milliseconds{setup.lifetime_ms});
    if ((setup.api_bridge || setup.proxy) && !tunnel_.emplace(writer_.buffer()).listen(setup)) {
        hello.problem = describe_error("cannot listen on the loopback", errno);
    }
    if (hello.problem.empty()) {
        mode_ = std::make_unique<exclusive_mode>(environment_,
                                                 launcher_.emplace(setup, guards_ ? guards_->read_only() : nullptr),
                                                 tunnel_ ? &*tunnel_ : nullptr, setup);
        if (setup.warm_up) {
            launcher_->warm_up();
        }
    }
    if (!setup.stream_key.empty()) {
        writer_.encrypt_with(setup.stream_key);
    }
    if (guards_) {
        guards_->install(hello);
    }
    if (!processes_limited) {
        hello.gaps.emplace_back("pids");
    }
    // The helpers must inherit the guards' filter.
    if (mode_ && hello.gaps.empty() && hello.problem.empty()) {
        mode_->start_helpers(first_helper_timeout);
        environment_.on_helpers_started();
    }
    if (!setup.direct_channel_path.empty()) {
        auto socket = connect_to_socket(setup.direct_channel_path);
        hello.on_channel = static_cast<bool>(socket);
        writer_.switch_after_flush(std::move(socket));
    }
    protocol::append_message(writer_.buffer(), std::move(hello));
}

bool session::become_sandbox(const protocol::become_sandbox& lease) {
    auto tracker = environment_.make_process_tracker();
    if (!tracker || !guards_) {
        return false;
    }
    usage_.emplace(environment_, guards_->disk(), writer_.buffer(), lease.cpu_budget_us);
    auto& relay = tunnel_ ? *tunnel_ : tunnel_.emplace(writer_.buffer());
    relay.allow_ports([this](int family) { return guards_->make_tcp_socket(family); });
    mode_ = std::make_unique<sandbox_mode>(*launcher_, std::move(tracker));
    lifetime_.quiesce_after(std::chrono::milliseconds{lease.lifetime_ms});
    return true;
}

void session::accept_job(protocol::command command) {
    auto script = std::exchange(next_script_, std::make_unique<script_text>());
    if (!command.argv.empty()) {
        script->move_to_file();
    }
    if (waiting_job::takes(command, [this] { return environment_.memory_in_use(); })) {
        waiting_.emplace(selected_job_, waiting_job{std::move(command), std::move(script)});
    } else {
        start_job(command, *script);
    }
}

bool session::handle_waiting_frame(const protocol::frame& frame) {
    if (frame.type == frame_type::input) {
        writer_.append_for_job(selected_job_,
                               [&] { waiting_.at(selected_job_).add_input(frame.payload, writer_.buffer()); });
    } else if (frame.type == frame_type::stop) {
        drop_waiting_job(selected_job_, {.stopped = true});
    } else if (frame.type == frame_type::input_end) {
        const auto complete = std::move(waiting_.extract(selected_job_).mapped());
        if (auto input = complete.open_input()) {
            start_job(complete.command, *complete.script, std::move(input));
        } else {
            const protocol::start_failed failure{.reason = describe_error("cannot store the input", errno)};
            writer_.append_for_job(selected_job_, [&] { protocol::append_message(writer_.buffer(), failure); });
        }
    }
    return true;
}

void session::drop_waiting_job(std::uint64_t id, protocol::finished report) {
    waiting_.erase(id);
    report.signal = SIGKILL;
    writer_.append_for_job(id, [&] {
        protocol::append_message(writer_.buffer(), protocol::started{});
        protocol::append_message(writer_.buffer(), report);
    });
}

void session::report_activity() {
    const auto cpu_us = environment_.commands_cpu_us();
    const protocol::activity since{cpu_us - std::min(cpu_us, std::exchange(reported_cpu_us_, cpu_us))};
    writer_.append_for_job(selected_job_, [&] { protocol::append_message(writer_.buffer(), since); });
}

void session::start_job(const protocol::command& command, const script_text& script, descriptor input_file) {
    // Files can still be fetched from a sandbox whose budget is spent.
    if (usage_ && usage_->is_over_budget() && command.file.verb == protocol::file_verb::none) {
        drop_waiting_job(selected_job_, {.quiesced = true});
        return;
    }
    if (usage_ && usage_->cannot_enforce_budget()) {
        const protocol::start_failed failure{.reason = "a CPU budget needs a container whose cgroup shows its CPU time",
                                             .unenforceable = true};
        writer_.append_for_job(selected_job_, [&] { protocol::append_message(writer_.buffer(), failure); });
        return;
    }
    const bool is_own_job = protocol::is_internal(command.file.verb);
    memory_limit_ = is_own_job ? memory_limit_ : command.memory_limit;
    if (guards_) {
        guards_->on_job_start(command, mode_->keeps_processes());
    }
    environment_.on_job_start(command.file.verb);
    has_children_ = true;
    job::parameters params{environment_, writer_.buffer(), command, {}, 0, clock::now(), std::move(input_file)};
    environment_.prefer_new_children_for_oom_kill(true);
    auto result = mode_->start(std::move(params), script);
    environment_.prefer_new_children_for_oom_kill(false);
    prepared_ = false;
    if (!result.started_job) {
        writer_.append_for_job(selected_job_, [&] { protocol::append_message(writer_.buffer(), result.failure); });
        lifetime_.on_job_end();
        return;
    }
    const bool nothing_else_to_send = writer_.empty();
    const protocol::started started{::access(".", W_OK | X_OK) == 0, result.new_shell, result.warm,
                                    result.preload_problem};
    writer_.append_for_job(selected_job_, [&] { protocol::append_message(writer_.buffer(), started); });
    // A lone `started` goes out with the job's next frame, or at its first tick.
    if (nothing_else_to_send && !command.announce_start) {
        writer_.defer();
    }
    if (!is_own_job) {
        result.started_job->report_earlier_limit(std::exchange(unreported_limit_, protocol::watched_limit::none));
    }
    jobs_[selected_job_] = std::move(result.started_job);
}

bool session::reset() {
    reset_pending_ = false;
    mode_->wake_helpers();
    auto difference =
        environment_.reset({tunnel_ ? tunnel_->accepted_count() : 0, mode_->helper_sockets(), memory_limit_});
    if (difference.empty() && !mode_->start_helpers(later_helper_timeout)) {
        difference = "the Python template did not start again in time";
    }
    // Wiping may have raised the guest's peak memory.
    prepared_ = false;
    holds_old_bytes_ = true;
    protocol::append_message(writer_.buffer(), protocol::reset_done{std::move(difference)});
    return writer_.flush();
}

void session::halt() {
    while (!waiting_.empty()) {
        drop_waiting_job(waiting_.begin()->first, {.quiesced = true});
    }
    reap_children();
    for (const auto& [id, running] : jobs_) {
        writer_.append_for_job(id, [&stopped = *running] { stopped.on_quiesce(); });
    }
    if (!jobs_.empty() || (mode_ && mode_->keeps_processes())) {
        kill_all_processes();
    }
}

void session::on_usage_request(const protocol::ask_usage& request) {
    if (!request.is_last && !last_request_) {
        usage_->on_request(request);
    } else if (last_request_) {
        // The answer to the last request is also that to any later one.
        last_request_->number = request.number;
    } else {
        usage_->measure_last_memory();
        mode_->end_interpreters();
        last_request_ = request;
        halt_at_ = clock::now() + interpreter_end_timeout;
    }
}

void session::halt_once_interpreters_have_ended() {
    if (last_request_ && (!mode_->has_ending_interpreters() || clock::now() >= halt_at_)) {
        usage_->on_request(*last_request_);
        last_request_.reset();
        halt_at_ = clock::time_point::max();
        halt();
    }
}

void session::quiesce() {
    halt();
    environment_.wipe();
    lifetime_.on_quiesce();
}

pid_t session::reap_next_child() {
    const auto child = mode_ ? mode_->reap_next_child() : reap_child(WNOHANG);
    for (const auto& [id, running] : jobs_) {
        running->on_child_exit(child);
    }
    has_children_ = has_children_ && child.pid >= 0;
    if (child.pid > 0 && mode_) {
        mode_->on_child_exit(child);
    }
    return child.pid;
}

void session::reap_children() {
    // The loop is bounded, so that an endless supply of orphans cannot keep the guest from serving its host.
    for (int remaining = 1024; remaining > 0; --remaining) {
        if (reap_next_child() <= 0) {
            return;
        }
    }
    ::kill(::getpid(), SIGCHLD);
}

void session::kill_all_processes() {
    // Every orphan becomes the guest's child, so having no child proves that no process is left. The wait is bounded,
    // because the guest cannot kill an orphan that was started from outside as another user.
    for (auto deadline = clock::now() + kill_timeout; clock::now() < deadline;) {
        environment_.kill_processes();
        pid_t pid = reap_next_child();
        if (pid == 0) {
            ::poll(nullptr, 0, 1);
        }
        for (; pid > 0; pid = reap_next_child()) {
            deadline = clock::now() + kill_timeout;
        }
        if (pid < 0) {
            return;
        }
    }
}

} // namespace cofferdam::guest
