#include "guest/python/interpreter.hpp"

#include "base/embed.hpp"
#include "guest/users.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/ioctl.h>

COFFERDAM_EMBED(cofferdam_interpreter_source, COFFERDAM_PYTHON_FOLDER "/interpreter.py")
COFFERDAM_EMBED(cofferdam_rich_output_source, COFFERDAM_PYTHON_FOLDER "/rich_output.py")
COFFERDAM_EMBED(cofferdam_import_watch_source, COFFERDAM_PYTHON_FOLDER "/import_watch.py")

namespace cofferdam::guest {

launch_result interpreter::start(const launcher& process_launcher, python_template& python,
                                 const process_tracker& tracker, const protocol::command& first_cell,
                                 std::uint64_t tag) {
    auto command = start_command(
        {"python3", "-c", "exec(compile(__import__('os').read(3, 1 << 16), '<cofferdam>', 'exec'), {})"}, first_cell);
    command.warm_python = true;
    command.python = first_cell.python;
    const auto script = script_text::from_descriptor(control_.open());
    auto out = make_pipe();
    auto err = make_pipe();
    if (!control_.send(cofferdam_interpreter_source()) || !control_.send(cofferdam_rich_output_source()) ||
        !control_.send(cofferdam_import_watch_source())) {
        return failed_to_launch(describe_error("cannot send the interpreter its code", errno));
    }
    const std::array stdio{dev_null_.get(), out.write.get(), err.write.get()};
    python.await_start({});
    const auto worker = python.launch(command, script, stdio, tag);
    auto child = worker ? launch_result{*worker, std::nullopt} : process_launcher.launch(command, script, stdio, tag);
    if (child.failure) {
        return child;
    }
    on_started(child.pid, tracker);
    is_fork_ = worker.has_value();
    outputs_ = {std::move(out.read), std::move(err.read)};
    for (const auto& pipe : outputs_) {
        set_non_blocking(pipe.get());
    }
    status_ = tracker.open_proc_file(pid(), "status");
    return child;
}

bool interpreter::submit(job::parameters& params, const script_text& source) {
    const bool is_new = !std::exchange(has_run_cell_, true);
    if (!is_new) {
        discard_leftovers();
        reset_peak_memory();
    }
    const auto& cell = params.command;
    auto& io = params.io;
    if (cell.has_input) {
        io.in = make_pipe();
        set_non_blocking(io.in.write.get());
    }
    io.out.read = descriptor{::fcntl(outputs_[0].get(), F_DUPFD_CLOEXEC, 0)};
    io.err.read = descriptor{::fcntl(outputs_[1].get(), F_DUPFD_CLOEXEC, 0)};
    const std::array descriptors{io.stdio_for(cell, params.input_file, dev_null_)[0], source.file().get()};
    const auto request = with_fields(
        with_fields(cell.cwd, {std::to_string(cell.display_limit), std::to_string(cell.text_limit),
                               cell.merge_output ? "merge" : "", cell.has_input || params.input_file ? "input" : ""}),
        cell.env);
    // An interpreter that has not started, as in an image without Python, says why in the cell's output.
    busy_ = control_.send(request, std::span{descriptors}.first(source.file() ? 2 : 1)) ||
            (is_new && (errno == EPIPE || errno == ECONNRESET));
    return busy_;
}

void interpreter::discard_leftovers() {
    std::array<char, protocol::max_payload> discarded;
    for (const auto& pipe : outputs_) {
        // The bytes are counted first, because a thread may keep writing.
        int unread = 0;
        ::ioctl(pipe.get(), FIONREAD, &unread);
        for (ssize_t size = 1; unread > 0 && size > 0; unread -= static_cast<int>(size)) {
            size = ::read(pipe.get(), discarded.data(), discarded.size());
        }
    }
    for (int left = 1000; left > 0 && !control_.receive_into(discarded).value_or("").empty(); --left) {
    }
}

void interpreter::reset_peak_memory() {
    // The file cannot be opened in `start`. It is root's while the process is not dumpable, and a new one is not yet.
    if (!peak_reset_) {
        with_access_to(pid(), [this] {
            peak_reset_ =
                descriptor{::open(("/proc/" + std::to_string(pid()) + "/clear_refs").c_str(), O_WRONLY | O_CLOEXEC)};
        });
    }
    earlier_peak_ = write_all(peak_reset_.get(), "5") ? 0 : peak_in_status(read_short(status_));
}

std::uint64_t interpreter::peak_memory() const {
    const auto peak = peak_in_status(read_short(status_));
    return peak > earlier_peak_ ? peak : 0;
}

void interpreter::add_poll_fds(std::vector<pollfd>& fds) const {
    for (const auto& pipe : outputs_) {
        fds.push_back({busy_ ? -1 : pipe.get(), POLLIN, 0});
    }
}

const pollfd* interpreter::serve(const pollfd* polled) {
    for (auto& pipe : outputs_) {
        if ((polled++)->revents != 0) {
            discard_from(pipe);
        }
    }
    return polled;
}

} // namespace cofferdam::guest
