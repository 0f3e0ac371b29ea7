#pragma once

#include "guest/python/message_socket.hpp"
#include "guest/python/python_template.hpp"
#include "guest/sandbox/resident.hpp"

namespace cofferdam::guest {

/// A persistent Python, which runs cells; interpreter.py and the files that it loads are its own part.
///
/// Its stdout and stderr are two pipes for its whole life, so that a thread or a pool of workers which an earlier cell
/// has started prints into the present one. The guest sends each cell, with its stdin, over a socket on which the
/// interpreter answers as protocol/cells.hpp says.
class interpreter : public resident_process {
public:
    using resident_process::resident_process;

    /// Starts Python with the shell settings of `first_cell`, as a fork of the template if that is ready and fits.
    launch_result start(const launcher& process_launcher, python_template& python, const process_tracker& tracker,
                        const protocol::command& first_cell, std::uint64_t tag);
    [[nodiscard]] bool is_fork() const { return is_fork_; }

    /// Gives the interpreter a cell, and opens the streams of `params`. Returns false, with errno set, on failure.
    bool submit(job::parameters& params, const script_text& source);
    /// Says that the job of that cell has finished.
    void on_cell_finished() { busy_ = false; }

    /// Has the interpreter close its files and exit, unless it is running a cell.
    void end_if_idle() { is_ending_ = !busy_ && control_.send("end"); }
    [[nodiscard]] bool is_ending() const { return is_ending_; }

    /// Carries the messages about the present cell. It is closed once the interpreter has closed its end.
    message_socket& messages() { return control_; }
    /// The peak resident size since `submit`, or 0 if the kernel has only that of an earlier cell.
    [[nodiscard]] std::uint64_t peak_memory() const;

    /// Appends the two output pipes, which the guest empties between cells so that no writer blocks.
    void add_poll_fds(std::vector<pollfd>& fds) const;
    /// Handles the events on those entries, and returns the entry after them.
    const pollfd* serve(const pollfd* polled);

private:
    /// Drops what has arrived since the last cell.
    void discard_leftovers();
    void reset_peak_memory();

    message_socket control_;
    std::array<descriptor, 2> outputs_;
    descriptor dev_null_ = open_for_reading("/dev/null");
    descriptor status_;
    descriptor peak_reset_;
    std::uint64_t earlier_peak_ = 0; ///< A peak that could not be reset, as after a cell has changed its user.
    bool is_fork_ = false;
    bool busy_ = false;
    bool has_run_cell_ = false;
    bool is_ending_ = false;
};

/// Makes the job for a cell that has been submitted to `python`.
std::unique_ptr<job> make_cell_job(job::parameters params, const process_tracker& tracker, std::uint64_t tag,
                                   std::shared_ptr<interpreter> python);

} // namespace cofferdam::guest
