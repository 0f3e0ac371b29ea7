#include "guest/sandbox/shell.hpp"

#include "guest/sandbox/shell_script.hpp"

#include <array>
#include <csignal>

#include <fcntl.h>
#include <sys/mman.h>

namespace cofferdam::guest {
namespace {

/// The shell inherits the command file at this descriptor or above, clear of those that bash uses as it starts.
constexpr int first_inherited_fd = 20;

} // namespace

launch_result shell::start(const launcher& process_launcher, const process_tracker& tracker,
                           const protocol::command& first_command, std::uint64_t tag) {
    if (process_launcher.bash().empty()) {
        return failed_to_launch("a persistent shell needs bash in the image");
    }
    auto bash = start_command({process_launcher.bash(), "--norc", "--noprofile", "--noediting", "+o", "history", "-i"},
                              first_command);
    bash.env.emplace_back(shell_start_variable);
    auto in = make_pipe();
    auto out = make_pipe();
    command_file_ = descriptor{::memfd_create("command", MFD_CLOEXEC)};
    // This copy stays open across `execve`. The guest starts nothing else before it closes it.
    const descriptor inherited{command_file_ ? ::fcntl(command_file_.get(), F_DUPFD, first_inherited_fd) : -1};
    if (!inherited) {
        return failed_to_launch(describe_error("cannot make a file for the shell's commands", errno));
    }
    auto child = process_launcher.launch(bash, {}, {in.read.get(), out.write.get(), files_.dev_null.get()}, tag);
    if (!child.failure) {
        on_started(child.pid, tracker);
        commands_ = std::move(in.write);
        reports_ = std::move(out.read);
        set_non_blocking(commands_.get());
        set_non_blocking(reports_.get());
        prefix_ = ".cofferdam-" + std::to_string(tag % 1'000'000'000) + '-';
        write_all(commands_.get(), shell_prologue(inherited.get()));
    }
    return child;
}

bool shell::set_command_file(std::string_view content) {
    const int file = command_file_.get();
    return ::ftruncate(file, 0) == 0 &&
           (content.empty() || (::lseek(file, 0, SEEK_SET) == 0 && write_all(file, content)));
}

void shell::remove_files() {
    set_command_file({});
    fifos_.remove();
}

bool shell::submit(const protocol::command& command, const script_text& script, job::resources& io) {
    const auto name = prefix_ + std::to_string(lines_sent_ + 1);
    has_run_command_ = has_run_command_ || (status_ && !interrupted_);
    if (!fifos_.make(files_.fifo_folders, name + '.', command.has_input, io)) {
        return false;
    }
    for (const auto* fifo : {&io.in.write, &io.out.write, &io.err.write}) {
        if (other_user_ && *fifo && ::fchown(fifo->get(), other_user_->uid, other_user_->gid) != 0) {
            return false;
        }
    }
    const shell_command_context context{.out_path = fifos_.path("out"),
                                        .err_path = fifos_.path(command.merge_output ? "out" : "err"),
                                        .in_path = command.has_input ? fifos_.path("in") : "",
                                        .input_marker = name + ":in",
                                        .last_status = status_.value_or(0),
                                        .may_be_first = !has_run_command_};
    const auto text = script.file() ? read_all(script.file()) : script.text();
    opened_input_ = false;
    interrupted_ = false;
    return set_command_file(shell_command_file(command, text, context)) && send(shell_run_request());
}

bool shell::send(std::string_view line) {
    const auto name = prefix_ + std::to_string(++lines_sent_);
    marker_ = name + ':';
    status_.reset();
    broken_ = broken_ || !write_all(commands_.get(), std::string{line} + shell_report_request(name));
    return !broken_;
}

void shell::interrupt() {
    // Emptying the file stops a command that the shell has not started yet.
    set_command_file({});
    interrupted_ = true;
    if (alive()) {
        ::kill(pid(), abandon_signal);
        send({});
    }
}

void shell::read_reports() {
    std::array<char, 4096> buffer;
    const auto size = ::read(reports_.get(), buffer.data(), buffer.size());
    if (size == 0) {
        reports_.close();
    }
    received_.append(buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0);
    // Traps and earlier reports may write here too.
    for (auto position = received_.find(marker_); position != std::string::npos && !status_;
         position = received_.find(marker_, position + 1)) {
        const auto rest = std::string_view{received_}.substr(position + marker_.size());
        const auto end = rest.find_first_not_of("0123456789");
        opened_input_ = true;
        if (end != 0 && end != std::string_view::npos) {
            status_ = static_cast<int>(leading_number(rest).value_or(0));
            broken_ = broken_ || rest[end] != '.';
        }
    }
    received_.erase(0, received_.size() - std::min<std::size_t>(received_.size(), 100));
}

} // namespace cofferdam::guest
