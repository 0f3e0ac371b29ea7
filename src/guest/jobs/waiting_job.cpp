#include "guest/jobs/waiting_job.hpp"

#include "protocol/codec.hpp"

#include <cerrno>

#include <sys/mman.h>

namespace cofferdam::guest {

bool waiting_job::takes(const protocol::command& command, const std::function<std::uint64_t()>& memory_in_use) {
    const auto size = command.input_size;
    const auto limit = command.memory_limit;
    // In a sandbox, other processes may have taken the memory. Their half of the rest stays theirs.
    return size != 0 && size <= limit / 8 &&
           (size <= protocol::stream_window || size <= (limit - std::min(limit, memory_in_use())) / 2);
}

waiting_job::waiting_job(protocol::command waiting_command, std::unique_ptr<script_text> its_script)
    : command(std::move(waiting_command)), script(std::move(its_script)), file_(::memfd_create("stdin", MFD_CLOEXEC)),
      error_(file_ ? 0 : errno) {
    command.has_input = false;
}

void waiting_job::add_input(std::string_view bytes, std::string& outgoing) {
    if (error_ == 0 && !write_all(file_.get(), bytes)) {
        error_ = errno;
    }
    uncredited_ += bytes.size();
    if (uncredited_ >= protocol::stream_window / 4) {
        protocol::append_message(outgoing, protocol::input_credit{std::exchange(uncredited_, 0)});
    }
}

descriptor waiting_job::open_input() const {
    errno = error_;
    return error_ == 0 ? open_for_reading("/proc/self/fd/" + std::to_string(file_.get())) : descriptor{};
}

} // namespace cofferdam::guest
