#pragma once

#include "guest/sandbox/resident.hpp"
#include "guest/sandbox/shell_fifos.hpp"

#include <fcntl.h>

namespace cofferdam::guest {

/// What all shells of a sandbox use. It is opened before any command runs, since a command could replace a path.
struct shared_shell_files {
    descriptor dev_null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
    std::vector<fifo_folder> fifo_folders = open_fifo_folders();
};

/// A persistent bash, which outlives its commands.
///
/// It is interactive, because only an interactive bash survives every syntax error and can be made to abandon a
/// command. Its stdin and stdout are pipes to the guest, which no command inherits. The guest writes each command to
/// the command file, which is anonymous and so needs no room in any folder. The shell sources that file, with FIFOs of
/// the command's own as streams. Afterwards the shell reports the exit status on its stdout.
class shell : public resident_process {
public:
    /// `files` must outlive the shell.
    shell(const shared_shell_files& files, std::optional<user_ids> other_user)
        : resident_process(std::move(other_user)), files_(files) {}

    /// Starts bash with the shell settings of `first_command`, but does not run that command.
    launch_result start(const launcher& process_launcher, const process_tracker& tracker,
                        const protocol::command& first_command, std::uint64_t tag);

    /// Gives the shell a command, and opens the streams of `io`. Returns false, with errno set, on failure.
    bool submit(const protocol::command& command, const script_text& script, job::resources& io);
    /// Makes the shell abandon its command once the process that it waits for has ended. It then sends a new report.
    void interrupt();
    /// Empties the command file, and removes the current command's FIFOs.
    void remove_files();
    /// Wakes the processes that block in opening the command's stdin again, as through /dev/stdin.
    /// Call it once that FIFO has no writer.
    void unblock_input_readers() const { fifos_.unblock_input_readers(); }

    [[nodiscard]] int poll_fd() const { return reports_.get(); }
    void read_reports();
    /// Whether the shell is unable to take another command.
    [[nodiscard]] bool broken() const { return broken_; }
    /// Whether the shell has opened the current command's stdin.
    [[nodiscard]] bool opened_input() const { return opened_input_; }
    /// The exit status of the current command, once the shell has reported it.
    [[nodiscard]] std::optional<int> status() const { return status_; }

private:
    /// Replaces the content of the command file. Returns false, with errno set, on failure.
    bool set_command_file(std::string_view content);
    /// Sends `line`, followed by a request for a report.
    bool send(std::string_view line);

    const shared_shell_files& files_;
    bool broken_ = false;
    descriptor commands_;
    descriptor reports_;
    descriptor command_file_;
    shell_fifos fifos_;

    std::string prefix_; ///< Starts the name of each FIFO and each marker.
    std::uint64_t lines_sent_ = 0;
    std::string marker_;   ///< Identifies the report that is awaited.
    std::string received_; ///< The end of the shell's output, which may hold part of a report.
    bool opened_input_ = false;
    bool interrupted_ = false; ///< Whether the current command was interrupted, perhaps before it started.
    bool has_run_command_ = false;
    std::optional<int> status_;
};

/// Makes the job for a command that has been submitted to `job_shell`.
std::unique_ptr<job> make_shell_job(job::parameters params, const process_tracker& tracker, std::uint64_t tag,
                                    std::shared_ptr<shell> job_shell);

} // namespace cofferdam::guest
