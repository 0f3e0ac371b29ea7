#include "sqlite/range_lock.hpp"

#include "base/digest.hpp"
#include "posix/files.hpp"

#include <fcntl.h>

namespace cofferdam::sqlite {
namespace {

/// A lock between processes that uses two bytes of a file. The second byte is the lock itself. A waiter holds the first
/// while it polls for the second, so that a busy process cannot release the lock and take it straight back.
class range_lock final : public store::lock {
public:
    range_lock(const std::string& path, off_t offset)
        : path_(path), file_(open_file(path, O_RDWR | O_CREAT)), offset_(offset) {}
    range_lock(const range_lock&) = delete;
    range_lock& operator=(const range_lock&) = delete;

    // Closing the file would not release the lock while a child process that is being started shares the descriptor.
    ~range_lock() override { set_lock(F_UNLCK, offset_, 2); }

    bool try_take() override {
        if (set_lock(F_WRLCK, offset_, 1) && set_lock(F_WRLCK, offset_ + 1, 1)) {
            set_lock(F_UNLCK, offset_, 1);
            return true;
        }
        if (errno != EAGAIN && errno != EACCES) {
            throw_errno("lock", path_);
        }
        return false;
    }

private:
    bool set_lock(short type, off_t start, off_t size) {
        struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = size, .l_pid = 0};
        return ::fcntl(file_.get(), F_OFD_SETLK, &range) == 0;
    }

    std::string path_;
    descriptor file_;
    off_t offset_;
};

} // namespace

std::unique_ptr<store::lock> make_range_lock(const std::string& path, const std::string& key) {
    sha256 digest;
    digest.add(key);
    off_t offset = 0;
    for (const char byte : digest.finish().substr(0, 7)) {
        offset = (offset * 256) + static_cast<unsigned char>(byte);
    }
    return std::make_unique<range_lock>(path, 2 * offset);
}

} // namespace cofferdam::sqlite
