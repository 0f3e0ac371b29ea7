#include "guest/sandbox/sandbox.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include <fcntl.h>
#include <sys/ioctl.h>

namespace cofferdam::guest {
namespace {

start_result refuse(std::string reason) {
    return {.running = nullptr, .failure = {false, std::move(reason)}};
}

/// The guest's end goes where the pipes' would, and the command's end is `out.write`.
bool open_terminal(job::preparation& ready, const protocol::resize& size) {
    descriptor master{::open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
    if (!master || ::unlockpt(master.get()) != 0) {
        return false;
    }
    set_terminal_size(master, size.rows, size.columns);
    ready.out.write = descriptor{::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)};
    ready.in.write = descriptor{::fcntl(master.get(), F_DUPFD_CLOEXEC, 0)};
    ready.out.read = std::move(master);
    return ready.out.write && ready.in.write;
}

} // namespace

start_result sandbox::start(job::setting given, const script_text& script) {
    const auto& command = given.command;
    auto& ready = given.ready;
    const auto tag = roster_->new_tag();
    if (tag == 0) {
        return refuse("the container's limit on file locks leaves no tag for another command");
    }
    ready.counters = given.where.counters();
    if (!command.shell.empty()) {
        return start_in_shell(std::move(given), script, tag);
    }
    std::array<int, 3> stdio{};
    if (command.terminal.rows == 0) {
        ready = job::preparation::with_pipes(given.where);
        stdio = {command.has_input ? ready.in.read.get() : null_.get(), ready.out.write.get(), ready.err.write.get()};
    } else if (open_terminal(ready, command.terminal)) {
        stdio.fill(ready.out.write.get());
    } else {
        return refuse(describe("cannot open a terminal", errno));
    }
    const auto child = launcher_.launch(command, script, stdio, tag);
    if (child.failure) {
        return {.running = nullptr, .failure = *child.failure};
    }
    given.pid = child.pid;
    return {.running = std::make_unique<tagged_job>(std::move(given), *roster_, tag)};
}

start_result sandbox::start_in_shell(job::setting given, const script_text& script, std::uint64_t tag) {
    if (script.error() != 0) {
        return refuse(describe("cannot store the script", script.error()));
    }
    const auto& name = given.command.shell;
    const bool is_new = !shells_.contains(name);
    const auto in = is_new ? std::make_shared<shell>() : shells_[name];
    if (is_new) {
        if (const auto child = in->start(launcher_, *roster_, given.command, tag); child.failure) {
            return {.running = nullptr, .failure = *child.failure};
        }
        shells_[name] = in;
    }
    if (!process_tracker::set_tag(in->pid(), tag) || !in->begin(given.command, script, given.ready)) {
        auto refusal = refuse(describe("cannot hand the command to its shell, through /dev/shm", errno));
        in->remove_files();
        // A new one too, so that the host hears of each shell that replaces another.
        if (in->broken() || is_new) {
            ::kill(in->pid(), SIGKILL);
            shells_.erase(name);
        }
        return refusal;
    }
    given.pid = in->pid();
    return {.running = make_shell_job(std::move(given), *roster_, tag, in), .new_shell = is_new};
}

void sandbox::adopt(std::vector<descriptor> pipes) {
    std::ranges::move(pipes, std::back_inserter(sinks_));
}

void sandbox::on_death(const dead_child& child) {
    std::erase_if(shells_, [&](const auto& entry) {
        entry.second->on_death(child);
        return !entry.second->alive();
    });
}

void sandbox::add_to(std::vector<pollfd>& fds) const {
    for (const auto& [name, one] : shells_) {
        fds.push_back({one->poll_fd(), POLLIN, 0});
    }
    for (const auto& sink : sinks_) {
        fds.push_back({sink.get(), POLLIN, 0});
    }
}

void sandbox::serve(const pollfd* polled) {
    for (const auto& [name, one] : shells_) {
        if ((polled++)->revents != 0) {
            one->read_reports();
        }
    }
    for (auto& sink : sinks_) {
        if ((polled++)->revents != 0) {
            std::array<char, protocol::max_payload> block;
            if (const auto size = ::read(sink.get(), block.data(), block.size());
                size == 0 || (size < 0 && errno != EAGAIN)) {
                sink.close();
            }
        }
    }
    std::erase_if(sinks_, [](const auto& sink) { return !sink; });
}

} // namespace cofferdam::guest
