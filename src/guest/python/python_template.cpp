#include "guest/python/python_template.hpp"

#include "base/embed.hpp"
#include "filetree/folder.hpp"
#include "guest/environment/process_settings.hpp"
#include "guest/reset_steps.hpp"
#include "guest/sandbox/process_tracker.hpp"

#include <algorithm>
#include <csignal>

#include <sys/ioctl.h>
#include <sys/wait.h>

COFFERDAM_EMBED(cofferdam_template_source, COFFERDAM_PYTHON_FOLDER "/template.py")
COFFERDAM_EMBED(cofferdam_preloading_source, COFFERDAM_PYTHON_FOLDER "/preloading.py")
COFFERDAM_EMBED(cofferdam_held_back_source, COFFERDAM_PYTHON_FOLDER "/held_back.py")
COFFERDAM_EMBED(cofferdam_programs_source, COFFERDAM_PYTHON_FOLDER "/programs.py")
COFFERDAM_EMBED(cofferdam_forking_source, COFFERDAM_PYTHON_FOLDER "/forking.py")
COFFERDAM_EMBED(cofferdam_finalisation_source, COFFERDAM_PYTHON_FOLDER "/finalisation.py")

namespace cofferdam::guest {
namespace {

/// How long a helper has for a step that takes about a millisecond.
constexpr std::chrono::milliseconds helper_timeout{1000};

/// A worker reads no more than this.
constexpr std::size_t max_request_bytes = 256UL << 10U;

/// Whether tasks other than this one wait for a CPU. The fourth field of /proc/loadavg begins with the number that can
/// run.
bool is_machine_busy(std::string_view load) {
    const auto fields = split(load, ' ');
    return fields.size() > 3 && leading_number(fields[3]).value_or(0) > online_cpus() + 1;
}

void end_child(pid_t& pid) {
    if (pid > 0) {
        ::kill(pid, SIGKILL);
        ::waitpid(std::exchange(pid, 0), nullptr, 0);
    }
}

} // namespace

bool python_template::needs_start(const protocol::python_setup& setup) const {
    return state_ == state::stopped || !setup_.serves(setup);
}

void python_template::start(const protocol::python_setup& setup, bool unbuffered, std::uint64_t tag) {
    stop();
    failure_ = setup == setup_ ? failure_ : "";
    setup_ = setup;
    protocol::command command;
    command.env = setup.env;
    command.stack = setup.stack;
    // Given text, `exec` would free its syntax tree in every worker, which copies some 200 pages.
    command.argv = {"python3", "-c", "exec(compile(__import__('os').read(3, 1 << 16), 'template', 'exec'), {})"};
    const auto script = script_text::from_descriptor(control_.open());
    command.unbuffered = unbuffered;
    // Python sets its streams up by their kind, so they are here what they most often are for a command.
    const auto input = open_for_reading("/dev/null");
    auto output = make_pipe();
    const auto now = std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()};
    const auto messages = std::to_array<std::string>(
        {std::string{cofferdam_template_source()}, std::string{cofferdam_preloading_source()},
         std::string{cofferdam_finalisation_source()}, std::string{cofferdam_held_back_source()},
         std::string{cofferdam_programs_source()}, std::string{cofferdam_forking_source()},
         with_fields("preload", setup.preload), with_fields("held", setup.held_back),
         with_fields(std::to_string(now.count()), wiped_folders_)});
    if (!std::ranges::all_of(messages, [this](const auto& message) { return control_.send(message); })) {
        give_up(describe_error("cannot send the template its code", errno));
        return;
    }
    const auto child = launcher_.launch(command, script, {input.get(), output.write.get(), output.write.get()}, tag);
    if (child.failure) {
        give_up(child.failure->reason);
        return;
    }
    template_pid_ = child.pid;
    start_output_ = std::move(output.read);
    state_ = state::starting;
}

bool python_template::await_start(std::chrono::milliseconds timeout) {
    if (state_ != state::starting) {
        return true;
    }
    const auto answer = control_.receive(timeout);
    if (!answer) {
        return false;
    }
    // What an import prints would be missing from a program's output.
    int printed = 0;
    if (*answer != "ready") {
        give_up_start();
        return true;
    }
    if (::ioctl(start_output_.get(), FIONREAD, &printed) != 0 || printed != 0) {
        give_up("a module prints something while it is imported");
        return true;
    }
    start_output_.close();
    state_ = state::ready;
    await_worker();
    if (worker_pid_ == 0) {
        give_up("the template cannot fork");
    } else {
        failure_.clear();
        original_settings_ = describe_process_settings(proc_, worker_pid_);
    }
    return true;
}

void python_template::stop() {
    end_worker();
    end_child(template_pid_);
    control_.close();
    start_output_.close();
    state_ = state::stopped;
}

void python_template::end_helpers() {
    if (template_pid_ != 0) {
        stop();
    }
}

void python_template::give_up(std::string cause) {
    stop();
    state_ = state::unusable;
    failure_ = std::move(cause);
}

void python_template::give_up_start() {
    std::string printed(protocol::max_payload, '\0');
    set_non_blocking(start_output_.get());
    const auto size = ::read(start_output_.get(), printed.data(), printed.size());
    // The last line is followed by a line break.
    printed.resize(size > 0 ? static_cast<std::size_t>(size) - 1 : 0);
    give_up(printed.empty() ? "the template has ended as it started" : printed.substr(printed.rfind('\n') + 1, 1000));
}

std::string python_template::preload_problem(const protocol::command& command) const {
    return command.warm_python && !setup_.preload.empty() && setup_.preload == command.python.preload ? failure_ : "";
}

void python_template::end_worker() {
    // A worker that has not reported yet exits when it finds its socket closed.
    worker_.close();
    end_child(worker_pid_);
}

void python_template::request_worker() {
    if (state_ != state::ready || worker_) {
        return;
    }
    template_is_forking_ = false;
    ::kill(template_pid_, SIGCONT);
    const auto socket = worker_.open();
    // A rehearsal shortens the next run, but takes more CPU time than it saves.
    if (!control_.send(is_machine_busy(read_short(load_)) ? "fork" : "rehearse", std::array{socket.get()})) {
        stop();
    }
}

void python_template::await_template() {
    request_worker();
    if (worker_ && !std::exchange(template_is_forking_, true) && control_.receive(helper_timeout) != "forking") {
        stop();
    }
}

void python_template::await_worker() {
    await_template();
    if (!worker_ || worker_pid_ != 0) {
        return;
    }
    // Once the template has answered, the worker is the guest's child.
    const bool forked = control_.receive(helper_timeout) == "forked";
    const auto pid = leading_number(forked ? worker_.receive(helper_timeout).value_or("") : "");
    worker_pid_ = static_cast<pid_t>(pid.value_or(0));
    if (worker_pid_ == 0) {
        stop();
    }
}

void python_template::verify() {
    await_template();
    worker_verified_ = true;
    // A worker that has not reported yet will be as the template is, so there is no need to wait for it.
    const auto pid = worker_pid_ != 0 ? worker_pid_ : template_pid_;
    if (worker_ && step_enabled("verify-template") && describe_process_settings(proc_, pid) != original_settings_) {
        stop();
    }
}

std::optional<pid_t> python_template::launch(const protocol::command& command, const script_text& script,
                                             std::array<int, 3> stdio, std::uint64_t tag) {
    if (worker_verified_) {
        // Any command can change the worker, so the next `verify` must know of it.
        await_worker();
    }
    const bool verified = std::exchange(worker_verified_, false) && worker_pid_ != 0;
    if (!command.warm_python || !setup_.serves(command.python) || command.terminal.rows != 0 || script.error() != 0 ||
        launcher_.find_other_user(command.user)) {
        return std::nullopt;
    }
    if (!verified) {
        await_worker();
        verify();
        worker_verified_ = false;
    }
    if (worker_pid_ == 0) {
        return std::nullopt;
    }
    ::kill(worker_pid_, SIGCONT);
    auto request = with_fields(std::to_string(command.file_size_limit),
                               {launcher_.cwd_from_anywhere(command), std::to_string(command.argv.size())});
    request = with_fields(with_fields(std::move(request), command.argv), launcher_.own_variables(command));
    if (request.size() > max_request_bytes) {
        return std::nullopt;
    }
    const std::array descriptors{stdio[0], stdio[1], stdio[2], script.file().get()};
    std::optional<std::string> answer;
    if ((tag == 0 || process_tracker::set_tag(worker_pid_, tag)) &&
        worker_.send(request, std::span{descriptors}.first(script.file() ? 4 : 3))) {
        answer = worker_.receive(helper_timeout);
    }
    if (!answer) {
        // The worker runs the program only if its answer has been sent.
        worker_.refuse_more();
        answer = worker_.receive({});
    }
    if (answer == "accepted") {
        worker_.close();
        return std::exchange(worker_pid_, 0);
    }
    answer == "outdated" ? stop() : end_worker();
    return std::nullopt;
}

bool python_template::on_child_exit(const child_exit& child) {
    if (child.pid > 0 && child.pid == worker_pid_) {
        worker_pid_ = 0;
        worker_.close();
        return true;
    }
    if (child.pid > 0 && child.pid == template_pid_) {
        template_pid_ = 0;
        state_ == state::starting ? give_up_start() : stop();
        return true;
    }
    return false;
}

bool python_template::only_helpers_remain() const {
    // Any other process descends from a child of the guest, which is listed until the guest has reaped it.
    const auto entries = template_pid_ == 0 ? std::nullopt : list_folder(proc_);
    return entries && std::ranges::all_of(*entries, [this](const auto& entry) {
               const auto pid = static_cast<pid_t>(leading_number(entry.name).value_or(1));
               return pid == 1 || pid == template_pid_ || pid == worker_pid_;
           });
}

std::vector<std::uint64_t> python_template::socket_inodes() const {
    std::vector<std::uint64_t> inodes;
    for (const auto* socket : {&control_, &worker_}) {
        if (*socket) {
            inodes.insert(inodes.end(), socket->inodes().begin(), socket->inodes().end());
        }
    }
    return inodes;
}

} // namespace cofferdam::guest
