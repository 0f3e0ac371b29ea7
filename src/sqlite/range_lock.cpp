#include "sqlite/range_lock.hpp"

#include "base/digest.hpp"
#include "posix/files.hpp"

#include <fcntl.h>

namespace cofferdam::sqlite {
namespace {

/// A waiter holds one byte, the turnstile, while it waits for the next. So a busy process cannot take the lock straight
/// back, past one that polls.
class range_lock final : public store::lock {
public:
    range_lock(const std::string& path, off_t place)
        : path_(path), file_(open_file(path, O_RDWR | O_CREAT)), turnstile_(place) {}
    range_lock(const range_lock&) = delete;
    range_lock& operator=(const range_lock&) = delete;

    // Closing is not enough while a child that is being started has the descriptor too.
    ~range_lock() override { set(F_UNLCK, turnstile_, 2); }

    bool try_take() override {
        if (set(F_WRLCK, turnstile_, 1) && set(F_WRLCK, turnstile_ + 1, 1)) {
            set(F_UNLCK, turnstile_, 1);
            return true;
        }
        if (errno != EAGAIN && errno != EACCES) {
            throw_errno("lock", path_);
        }
        return false;
    }

private:
    bool set(short type, off_t start, off_t size) {
        struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = size, .l_pid = 0};
        return ::fcntl(file_.get(), F_OFD_SETLK, &range) == 0;
    }

    std::string path_;
    descriptor file_;
    off_t turnstile_;
};

} // namespace

std::unique_ptr<store::lock> make_range_lock(const std::string& path, const std::string& tenant) {
    sha256 digest;
    digest.add(tenant);
    off_t place = 0;
    for (const char byte : digest.finish().substr(0, 7)) {
        place = (place * 256) + static_cast<unsigned char>(byte);
    }
    return std::make_unique<range_lock>(path, 2 * place);
}

} // namespace cofferdam::sqlite
