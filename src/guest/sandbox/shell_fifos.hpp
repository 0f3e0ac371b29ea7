#pragma once

#include "guest/jobs/job.hpp"

namespace cofferdam::guest {

/// A folder in which the guest can make FIFOs for a shell to open.
struct fifo_folder {
    std::string path;
    descriptor folder;
};

/// Opens those folders, in order of preference. Call it before any command runs, since a command could replace a path.
std::vector<fifo_folder> open_fifo_folders();

/// The FIFOs that are the streams of a persistent shell's current command. They need inodes, but no space.
class shell_fifos {
public:
    shell_fifos() = default;
    shell_fifos(const shell_fifos&) = delete;
    shell_fifos& operator=(const shell_fifos&) = delete;
    ~shell_fifos() { remove(); }

    /// Makes the FIFOs in the first of `folders` that takes them, and opens both ends of each in `io`. Their names
    /// start with `stem`. Returns false, with errno set, on failure. `folders` must outlive this object.
    bool make(const std::vector<fifo_folder>& folders, const std::string& stem, bool with_input, job::resources& io);
    void remove();
    /// Wakes the processes that block in opening the command's stdin again, as through /dev/stdin.
    /// Call it once that FIFO has no writer.
    void unblock_input_readers() const;

    /// Returns the path of the FIFO for the stream "in", "out" or "err".
    [[nodiscard]] std::string path(const char* stream) const { return folder_->path + '/' + stem_ + stream; }

private:
    bool make_one(const char* stream, pipe_ends& ends);
    [[nodiscard]] descriptor open(const std::string& name, int mode) const;

    const fifo_folder* folder_ = nullptr;
    std::string stem_;
    std::vector<std::string> names_; ///< The FIFO for stdin comes last.
};

} // namespace cofferdam::guest
