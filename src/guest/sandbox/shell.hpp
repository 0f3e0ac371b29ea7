#pragma once

#include "guest/jobs/launcher.hpp"
#include "guest/sandbox/process_tracker.hpp"
#include "guest/sandbox/tagged_job.hpp"

namespace cofferdam::guest {

/// A bash that outlives its commands.
///
/// It is interactive, since only such a bash survives every syntax error, and can be made to abandon a command. Its
/// stdin and stdout are pipes to the guest, which no command inherits. A command is a file that it sources, with FIFOs
/// of its own as streams; afterwards it reports the status on its stdout.
class shell {
public:
    shell() = default;
    shell(const shell&) = delete;
    shell& operator=(const shell&) = delete;
    ~shell() { remove_files(); }

    launched start(const launcher& by, const process_tracker& all, const protocol::command& first, std::uint64_t tag);

    /// Hands it a command, and sets the streams of `ready`. False, with errno, if it could not.
    bool begin(const protocol::command& command, const script_text& script, job::preparation& ready);
    /// Makes it abandon the command, once the process that it waits for has ended. It then reports anew.
    void interrupt();
    void remove_files();
    /// Once the command's stdin has no writer: lets those go on who wait to open it anew, as by /dev/stdin.
    void release_readers() const;

    [[nodiscard]] int poll_fd() const { return reports_.get(); }
    void read_reports();
    void on_death(const dead_child& child) { alive_ = alive_ && child.pid != pid_; }

    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] bool alive() const { return alive_; }
    /// It can take no further command.
    [[nodiscard]] bool broken() const { return broken_; }
    [[nodiscard]] bool opened_input() const { return opened_input_; }
    /// Of the command, once it is over.
    [[nodiscard]] std::optional<int> status() const { return status_; }
    /// Its own and that of the children that it has waited for, in steps of 10 ms.
    [[nodiscard]] std::uint64_t cpu_us() const;

private:
    /// Gives its path, or nothing.
    std::optional<std::string> make_file(const char* kind, std::string_view content);
    std::optional<std::string> make_fifo(const char* kind, pipe_ends& ends);
    std::string new_name(const char* kind);
    /// Sends `line`, and asks for a report after it.
    bool send(const std::string& line);

    pid_t pid_ = -1;
    bool alive_ = false;
    bool broken_ = false;
    descriptor commands_;
    descriptor reports_;
    descriptor accounts_;
    descriptor folder_;
    std::vector<std::string> files_; ///< The script comes first.

    std::string prefix_;
    std::uint64_t sent_ = 0;
    std::string marker_; ///< Of the report that is awaited.
    std::string heard_;
    bool opened_input_ = false;
    std::optional<int> status_;
};

/// A command that `in` has begun.
std::unique_ptr<job> make_shell_job(job::setting given, const process_tracker& all, std::uint64_t tag,
                                    std::shared_ptr<shell> in);

} // namespace cofferdam::guest
