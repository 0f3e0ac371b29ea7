#include "engine/direct_channel.hpp"

#include "base/failure.hpp"
#include "posix/descriptor.hpp"

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/write.hpp>

#include <cstdlib>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam {
namespace {

using unix_stream = asio::local::stream_protocol;

int open_channel_folder(const char* path) {
    return ::open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/// Removes the folder `path`, which is open as `fd`. The socket goes last, because it marks the folder for a sweep.
void remove_channel_folder(const std::string& path, int fd) {
    for (const char* name : {"hosts", "passwd", "group", "socket"}) {
        ::unlinkat(fd, name, 0);
    }
    ::rmdir(path.c_str());
}

/// A container whose stream is on the direct channel. Everything else still goes through the engine.
class direct_container final : public container {
public:
    direct_container(unix_stream::socket socket, std::shared_ptr<container> relayed)
        : socket_(std::move(socket)), relayed_(std::move(relayed)) {}

    [[nodiscard]] const std::string& name() const override { return relayed_->name(); }

    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override {
        socket_.async_read_some(asio::buffer(buffer.data(), buffer.size()),
                                [this, buffer, done = std::move(done)](error_code error, std::size_t size) mutable {
                                    error ? await_relayed_end(buffer, std::move(done)) : done(size);
                                });
    }

    void write(std::string_view bytes, std::function<void(bool)> done) override {
        asio::async_write(socket_, asio::buffer(bytes),
                          [done = std::move(done)](error_code error, std::size_t) { done(!error); });
    }

    void close_input() override {
        error_code ignored;
        socket_.shutdown(unix_stream::socket::shutdown_send, ignored);
        relayed_->close_input();
    }

    awaitable<void> kill() override { return relayed_->kill(); }

    awaitable<container_exit> remove() override {
        error_code ignored;
        socket_.close(ignored);
        return relayed_->remove();
    }

    awaitable<std::string> image_id(clock::time_point deadline) override { return relayed_->image_id(deadline); }

private:
    /// Reports the end of the stream only when the stream through the engine has ended too.
    void await_relayed_end(std::span<char> buffer, std::function<void(std::size_t)> done) {
        relayed_->read(buffer, [this, buffer, done = std::move(done)](std::size_t size) mutable {
            size == 0 ? done(0) : await_relayed_end(buffer, std::move(done));
        });
    }

    unix_stream::socket socket_;
    std::shared_ptr<container> relayed_;
};

} // namespace

// The folder is in memory, so none of this waits for a disk.
channel_listener::channel_listener() : folder_(std::string{path_prefix} + "XXXXXX") {
    if (::mkdtemp(folder_.data()) == nullptr) {
        folder_.clear();
        return;
    }
    lock_ = open_channel_folder(folder_.c_str());
    if (::flock(lock_, LOCK_SH | LOCK_NB) != 0) {
        return;
    }
    // The folder keeps other users out, and the file lets in whichever user the container has.
    const unix_stream::endpoint address{folder_ + "/socket"};
    socket_ = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (socket_ >= 0 && ::bind(socket_, address.data(), static_cast<socklen_t>(address.size())) == 0 &&
        ::chmod(address.path().c_str(), 0666) == 0 && ::listen(socket_, 1) == 0) {
        path_ = address.path();
    }
}

channel_listener::~channel_listener() {
    if (socket_ >= 0) {
        // A fork of the host may hold a copy of the descriptor, which closing alone would leave listening.
        ::shutdown(socket_, SHUT_RDWR);
        ::close(socket_);
    }
    if (!folder_.empty()) {
        remove_channel_folder(folder_, lock_);
    }
    if (lock_ >= 0) {
        ::close(lock_);
    }
}

std::string channel_listener::add_file(const std::string& name, std::string_view content) const {
    const descriptor file{::openat(lock_, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0)};
    return file && ::fchmod(file.get(), 0644) == 0 && write_all(file.get(), content) ? folder_ + '/' + name : "";
}

void channel_listener::remove_abandoned() {
    std::error_code error;
    for (std::filesystem::directory_iterator entry{"/dev/shm", error}, end; entry != end; entry.increment(error)) {
        const auto& path = entry->path();
        const int folder = path.native().starts_with(path_prefix) ? open_channel_folder(path.c_str()) : -1;
        if (folder < 0) {
            continue;
        }
        // A folder with no socket is spared, because its owner may be about to lock it.
        if (struct stat status{}; ::fstatat(folder, "socket", &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                                  status.st_uid == ::geteuid() && ::flock(folder, LOCK_EX | LOCK_NB) == 0) {
            remove_channel_folder(path, folder);
        }
        ::close(folder);
    }
}

std::shared_ptr<container> channel_listener::accept(const executor& strand, std::shared_ptr<container> relayed) const {
    const int fd = ::accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC);
    if (fd < 0) {
        throw failure{errc::start_failed,
                      "cannot accept the guest's connection: " + std::generic_category().message(errno)};
    }
    return std::make_shared<direct_container>(unix_stream::socket{strand, unix_stream{}, fd}, std::move(relayed));
}

} // namespace cofferdam
