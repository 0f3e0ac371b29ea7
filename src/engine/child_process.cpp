#include "engine/child_process.hpp"

#include "base/background.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "posix/c_strings.hpp"
#include "posix/descriptor.hpp"

#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/optional.hpp>
#include <boost/type_traits.hpp>
// After those two, which it uses in Boost 1.81 and does not include.
#include <boost/process/v2/process.hpp>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam {
namespace {

namespace bp = boost::process::v2;

constexpr int executable_fd = 3;
constexpr std::size_t max_child_output = 16UL << 20U;
constexpr std::size_t max_child_errors = 64UL << 10U;

void throw_if_errno(int error, const char* context) {
    if (error != 0) {
        throw std::system_error{error, std::generic_category(), context};
    }
}

/// Owns a descriptor whose number is above those that the child gets, even in a host that has closed its standard ones.
class high_descriptor {
public:
    high_descriptor() = default;
    high_descriptor(const high_descriptor&) = delete;
    high_descriptor& operator=(const high_descriptor&) = delete;
    ~high_descriptor() {
        if (fd_ >= 0) {
            ::close(fd_);
        }
    }

    /// Takes ownership of `fd`. On failure the object is left invalid, and errno is set.
    void adopt(int fd) {
        fd_ = fd;
        if (fd >= 0 && fd <= executable_fd) {
            fd_ = ::fcntl(fd, F_DUPFD_CLOEXEC, executable_fd + 1);
            ::close(fd);
        }
    }
    [[nodiscard]] int get() const { return fd_; }

    template <class Pipe>
    void release_to(Pipe& pipe) {
        pipe.assign(fd_);
        fd_ = -1;
    }

private:
    int fd_ = -1;
};

/// Both ends of a new pipe.
struct high_pipe_ends {
    high_pipe_ends() {
        std::array<int, 2> fds{};
        throw_if_errno(::pipe2(fds.data(), O_CLOEXEC) == 0 ? 0 : errno, "pipe");
        read.adopt(fds[0]);
        write.adopt(fds[1]);
        throw_if_errno(read.get() >= 0 && write.get() >= 0 ? 0 : errno, "pipe");
    }
    high_descriptor read;
    high_descriptor write;
};

/// A launcher for Boost.Process. The stock launchers fork, which costs more as the host grows; call `notify_fork`,
/// which can deadlock a threaded host; and, before 1.85, let the host's descriptors into the child.
class spawn_launcher {
public:
    spawn_launcher() {
        ::posix_spawn_file_actions_init(&actions_);
        ::posix_spawnattr_init(&attributes_);
        sigset_t signals;
        ::sigemptyset(&signals);
        ::posix_spawnattr_setsigmask(&attributes_, &signals);
        ::sigfillset(&signals);
        ::posix_spawnattr_setsigdefault(&attributes_, &signals);
        ::posix_spawnattr_setflags(&attributes_, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    }
    spawn_launcher(const spawn_launcher&) = delete;
    spawn_launcher& operator=(const spawn_launcher&) = delete;
    ~spawn_launcher() {
        ::posix_spawnattr_destroy(&attributes_);
        ::posix_spawn_file_actions_destroy(&actions_);
    }

    /// `descriptors` become the child's 0, 1, 2 and so on.
    bp::process operator()(const executor& strand, const std::string& path, program command,
                           const std::vector<int>& descriptors) {
        int target = 0;
        for (const int fd : descriptors) {
            throw_if_errno(::posix_spawn_file_actions_adddup2(&actions_, fd, target++), "posix_spawn");
        }
        throw_if_errno(::posix_spawn_file_actions_addclosefrom_np(&actions_, target), "posix_spawn");
        const auto argv = pointers_to(command.argv);
        const auto envp = command.environment ? pointers_to(*command.environment) : std::vector<char*>{};
        pid_t pid = 0;
        throw_if_errno(::posix_spawnp(&pid, path.c_str(), &actions_, &attributes_, argv.data(),
                                      command.environment ? envp.data() : environ),
                       path.c_str());
        try {
            return bp::process{strand, pid};
        } catch (...) {
            // Boost.Process takes a failed pidfd_open for a descriptor, and then reports that as bad.
            const descriptor spare{::open("/", O_PATH | O_CLOEXEC)};
            const int open_error = spare.get() < 0 ? errno : 0;
            ::kill(pid, SIGKILL);
            ::waitpid(pid, nullptr, 0);
            throw_if_errno(open_error, "pidfd_open");
            throw;
        }
    }

private:
    posix_spawn_file_actions_t actions_{};
    posix_spawnattr_t attributes_{};
};

awaitable<void> read_rest(asio::readable_pipe& pipe, std::size_t limit, std::string& text) {
    error_code end_of_pipe;
    auto token = asio::redirect_error(asio::use_awaitable, end_of_pipe);
    co_await asio::async_read(pipe, asio::dynamic_buffer(text, limit), token);
    // A child that writes more must not block.
    for (std::string surplus; !end_of_pipe; surplus.clear()) {
        co_await asio::async_read(pipe, asio::dynamic_buffer(surplus, 64UL << 10U), token);
    }
}

} // namespace

struct child_process::handle {
    bp::process process;
};

child_process::child_process(const executor& strand, const program& command)
    : input_(strand), output_(strand), errors_(strand), input_reader_(strand) {
    high_pipe_ends in;
    high_pipe_ends out;
    high_pipe_ends err;
    std::vector descriptors{in.read.get(), out.write.get(), err.write.get()};
    in.read.release_to(input_reader_);
    in.write.release_to(input_);
    out.read.release_to(output_);
    err.read.release_to(errors_);

    auto path = command.argv.front();
    high_descriptor executable;
    if (!command.executable.empty()) {
        executable.adopt(::memfd_create(path.c_str(), MFD_CLOEXEC));
        const auto written =
            executable.get() < 0 ? -1 : ::write(executable.get(), command.executable.data(), command.executable.size());
        throw_if_errno(written < 0 ? errno : 0, "memfd");
        throw_if_errno(written < std::ssize(command.executable) ? ENOSPC : 0, "memfd");
        descriptors.push_back(executable.get());
        path = "/proc/self/fd/" + std::to_string(executable_fd);
    }
    high_descriptor channel;
    if (command.channel >= 0) {
        channel.adopt(::fcntl(command.channel, F_DUPFD_CLOEXEC, executable_fd + 1));
        throw_if_errno(channel.get() < 0 ? errno : 0, "dup");
        descriptors.push_back(channel.get());
    }
    process_ = std::make_unique<handle>(handle{spawn_launcher{}(strand, path, command, descriptors)});
}

child_process::~child_process() {
    if (!process_) {
        return;
    }
    // The process ends by itself once its pipes close, whereas Boost.Process would kill it in mid-step, and block.
    const pid_t pid = process_->process.detach().id();
    try {
        with_signals_blocked([pid] { std::thread{[pid] { ::waitpid(pid, nullptr, 0); }}.detach(); });
    } catch (const std::system_error&) {
        ::waitpid(pid, nullptr, WNOHANG);
    }
}

void child_process::signal(int number) {
    if (process_) {
        ::kill(-process_->process.id(), number);
    }
}

std::string child_process::take_errors() {
    int available = 0;
    ::ioctl(errors_.native_handle(), FIONREAD, &available);
    std::string text(static_cast<std::size_t>(available), '\0');
    error_code ignored;
    text.resize(asio::read(errors_, asio::buffer(text), ignored));
    return text;
}

awaitable<process_exit> child_process::finish(clock::time_point deadline, bool with_output) {
    const watchdog timeout{output_.get_executor(), deadline, [this] {
                               signal(SIGKILL);
                               error_code ignored;
                               output_.close(ignored);
                               errors_.close(ignored);
                           }};
    process_exit exit;
    // Both are read at once, since the child may fill either pipe before it closes the other.
    const background_task errors_read{output_.get_executor(), read_rest(errors_, max_child_errors, exit.errors)};
    if (with_output) {
        co_await read_rest(output_, max_child_output, exit.output);
    }
    co_await errors_read.join();
    error_code wait_error;
    co_await process_->process.async_wait(asio::redirect_error(asio::use_awaitable, wait_error));
    // A host that ignores SIGCHLD, or reaps every child, leaves no status to read.
    const bool exited_cleanly = wait_error ? exit.errors.empty() : process_->process.native_exit_code() == 0;
    process_->process.detach();
    process_.reset();

    error_code ignored;
    input_.close(ignored);
    output_.close(ignored);
    exit.timed_out = timeout.fired();
    exit.succeeded = exited_cleanly && !exit.timed_out;
    co_return exit;
}

awaitable<std::string> run_program(program command, clock::time_point deadline, std::string input) {
    const auto strand = co_await asio::this_coro::executor;
    const auto process = std::make_shared<child_process>(strand, command);
    const auto bytes = std::make_shared<std::string>(std::move(input));
    asio::async_write(process->input(), asio::buffer(*bytes),
                      [process, bytes](error_code ignored, std::size_t) { process->input().close(ignored); });
    auto exit = co_await process->finish(deadline, true);
    if (exit.timed_out) {
        throw no_answer_in_time{quote(command.argv.front())};
    }
    if (!exit.succeeded) {
        throw std::runtime_error{exit.errors.empty() ? quote(command.argv.front()) + " failed" : one_line(exit.errors)};
    }
    co_return std::move(exit.output);
}

} // namespace cofferdam
