#include "guest/sandbox/sandbox_mode.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

namespace cofferdam::guest {
namespace {

start_result start_failure(std::string reason) {
    return {.started_job = nullptr, .failure = {false, std::move(reason)}};
}

/// Opens a pseudo-terminal in place of the pipes. The guest's ends are `in.write` and `out.read`, and the command's end
/// is `out.write`.
bool open_terminal(job::resources& io, const protocol::resize& size) {
    descriptor master{::open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
    if (!master || ::unlockpt(master.get()) != 0) {
        return false;
    }
    set_terminal_size(master, size.rows, size.columns);
    io.out.write = descriptor{::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)};
    io.in.write = descriptor{::fcntl(master.get(), F_DUPFD_CLOEXEC, 0)};
    io.out.read = std::move(master);
    return io.out.write && io.in.write;
}

} // namespace

bool sandbox_mode::allows(protocol::frame_type request, bool /*jobs_running*/) const {
    return request == protocol::frame_type::start;
}

start_result sandbox_mode::start(job::parameters params, const script_text& script) {
    const auto& command = params.command;
    auto& io = params.io;
    launcher_.enter_start_folder();
    // This comes first, because a worker's tag can only be lowered.
    keep_template_for(command);
    const auto tag = tracker_->new_tag();
    if (tag == 0) {
        return start_failure("the container's limit on file locks leaves no tag for another command");
    }
    io.read_counters(params.env);
    if (command.is_cell) {
        return start_cell(std::move(params), script, tag);
    }
    if (!command.shell.empty()) {
        return start_in_shell(std::move(params), script, tag);
    }
    std::array<int, 3> stdio{};
    if (command.terminal.rows == 0) {
        io = job::resources::with_pipes(params.env);
        stdio = io.stdio_for(command, params.input_file, dev_null_);
    } else if (open_terminal(io, command.terminal)) {
        stdio.fill(io.out.write.get());
    } else {
        return start_failure(describe_error("cannot open a terminal", errno));
    }
    const auto worker = python_.launch(command, script, stdio, tag);
    const auto child = worker ? launch_result{*worker, std::nullopt} : launcher_.launch(command, script, stdio, tag);
    if (child.failure) {
        return {.started_job = nullptr, .failure = *child.failure};
    }
    params.pid = child.pid;
    return {.started_job = std::make_unique<tagged_job>(std::move(params), *tracker_, tag),
            .warm = worker.has_value(),
            .preload_problem = python_.preload_problem(command)};
}

void sandbox_mode::keep_template_for(const protocol::command& command) {
    if (!command.warm_python || !command.shell.empty()) {
        return;
    }
    // A command may since have installed a missing module, or may have killed the template as it started.
    const bool retries = python_.has_failed() && clock::now() >= next_template_retry_;
    if (!retries && !python_.needs_start(command.python)) {
        python_.await_start({});
    } else if (const auto tag = tracker_->new_tag(); tag != 0) {
        python_.start(command.python, command.unbuffered, tag);
        template_retry_delay_ = retries ? std::min<clock::duration>(2 * template_retry_delay_, std::chrono::minutes{1})
                                        : std::chrono::seconds{1};
        next_template_retry_ = clock::now() + template_retry_delay_;
    }
}

std::optional<user_ids> sandbox_mode::user_for_resident(const protocol::command& command, const script_text& script,
                                                        const resident_process* existing,
                                                        std::optional<protocol::start_failed>& failure) const {
    const auto other_user = launcher_.find_other_user(command.user);
    auto ids = other_user ? std::optional{other_user->ids} : std::nullopt;
    if (script.error() != 0) {
        failure = {.reason = describe_error("cannot store the script", script.error())};
    } else if (other_user && !other_user->error.empty()) {
        failure = {.reason = other_user->error, .bad_user = true};
    } else if (existing != nullptr && !existing->runs_as(ids)) {
        failure = {.reason = command.is_cell
                                 ? "the interpreter was started as another user; give each user one of its own"
                                 : "the shell was started as another user; give each user a shell of its own",
                   .bad_user = true};
    }
    return ids;
}

start_result sandbox_mode::start_cell(job::parameters params, const script_text& source, std::uint64_t tag) {
    const auto& name = params.command.shell;
    const bool is_new = !interpreters_.contains(name);
    std::optional<protocol::start_failed> refusal;
    const auto ids = user_for_resident(params.command, source, is_new ? nullptr : interpreters_[name].get(), refusal);
    const auto python = is_new ? std::make_shared<interpreter>(ids) : interpreters_[name];
    if (is_new && !refusal) {
        refusal = python->start(launcher_, python_, *tracker_, params.command, tag).failure;
    }
    if (refusal) {
        return {.started_job = nullptr, .failure = *refusal};
    }
    if (!python->set_tag(tag) || !python->submit(params, source)) {
        const bool is_too_large = errno == EMSGSIZE;
        auto failure = start_failure(is_too_large ? "the cell's own variables are too large"
                                                  : describe_error("cannot hand the cell to its interpreter", errno));
        // A new one is dropped too, so that the host is told of every interpreter that replaces another.
        if (is_new || !is_too_large) {
            ::kill(python->pid(), SIGKILL);
            interpreters_.erase(name);
        }
        return failure;
    }
    interpreters_[name] = python;
    params.pid = python->pid();
    return {.started_job = make_cell_job(std::move(params), *tracker_, tag, python),
            .new_shell = is_new,
            .warm = python->is_fork()};
}

start_result sandbox_mode::start_in_shell(job::parameters params, const script_text& script, std::uint64_t tag) {
    const auto& name = params.command.shell;
    const bool is_new = !shells_.contains(name);
    std::optional<protocol::start_failed> refusal;
    const auto ids = user_for_resident(params.command, script, is_new ? nullptr : shells_[name].get(), refusal);
    if (refusal) {
        return {.started_job = nullptr, .failure = *refusal};
    }
    const auto job_shell = is_new ? std::make_shared<shell>(shell_files_, ids) : shells_[name];
    if (is_new) {
        if (const auto child = job_shell->start(launcher_, *tracker_, params.command, tag); child.failure) {
            return {.started_job = nullptr, .failure = *child.failure};
        }
        shells_[name] = job_shell;
    }
    if (!job_shell->set_tag(tag) || !job_shell->submit(params.command, script, params.io)) {
        auto failure = start_failure(
            describe_error("cannot hand the command to its shell, through /dev/shm, /tmp or /var/tmp", errno));
        job_shell->remove_files();
        // A new shell is dropped too, so that the host is told of every shell that replaces another.
        if (job_shell->broken() || is_new) {
            ::kill(job_shell->pid(), SIGKILL);
            shells_.erase(name);
        }
        return failure;
    }
    params.pid = job_shell->pid();
    return {.started_job = make_shell_job(std::move(params), *tracker_, tag, job_shell), .new_shell = is_new};
}

void sandbox_mode::on_job_finished(std::vector<descriptor> open_pipes) {
    std::ranges::move(open_pipes, std::back_inserter(background_pipes_));
}

void sandbox_mode::kill_background_processes() {
    // A stopped process cannot start another between the listing and its end.
    ::kill(-1, SIGSTOP);
    for (const pid_t pid : other_processes()) {
        if (std::ranges::none_of(shells_, [&](const auto& entry) { return entry.second->pid() == pid; })) {
            ::kill(pid, SIGKILL);
        }
    }
    ::kill(-1, SIGCONT);
}

void sandbox_mode::end_interpreters() {
    for (const auto& [name, python] : interpreters_) {
        python->end_if_idle();
    }
}

bool sandbox_mode::has_ending_interpreters() const {
    return std::ranges::any_of(interpreters_, [](const auto& entry) { return entry.second->is_ending(); });
}

child_exit sandbox_mode::reap_next_child() {
    // A process has its tag only until it is reaped.
    siginfo_t next{};
    const bool found = ::waitid(P_ALL, 0, &next, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 && next.si_pid > 0;
    const auto tag = found ? tracker_->tag_of(next.si_pid) : std::nullopt;
    auto child = reap_child(WNOHANG);
    child.tag = child.pid == next.si_pid ? tag.value_or(0) : 0;
    return child;
}

void sandbox_mode::on_child_exit(const child_exit& child) {
    python_.on_child_exit(child);
    const auto has_exited = [&](const auto& entry) {
        entry.second->on_child_exit(child);
        return !entry.second->alive();
    };
    std::erase_if(shells_, has_exited);
    std::erase_if(interpreters_, has_exited);
}

void sandbox_mode::add_poll_fds(std::vector<pollfd>& fds) const {
    for (const auto& [name, named_shell] : shells_) {
        fds.push_back({named_shell->poll_fd(), POLLIN, 0});
    }
    for (const auto& [name, python] : interpreters_) {
        python->add_poll_fds(fds);
    }
    for (const auto& pipe : background_pipes_) {
        fds.push_back({pipe.get(), POLLIN, 0});
    }
}

void sandbox_mode::serve(const pollfd* polled) {
    for (const auto& [name, named_shell] : shells_) {
        if ((polled++)->revents != 0) {
            named_shell->read_reports();
        }
    }
    for (const auto& [name, python] : interpreters_) {
        polled = python->serve(polled);
    }
    for (auto& pipe : background_pipes_) {
        if ((polled++)->revents != 0) {
            discard_from(pipe);
        }
    }
    std::erase_if(background_pipes_, [](const auto& pipe) { return !pipe; });
}

} // namespace cofferdam::guest
