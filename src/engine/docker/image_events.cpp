#include "engine/docker/image_events.hpp"

#include "base/text.hpp"

#include <array>
#include <cerrno>

#include <sys/socket.h>
#include <sys/un.h>

namespace cofferdam {
namespace {

constexpr std::chrono::seconds image_poll_interval{5};
/// The engine ends a subscription after this long, so that events cannot pile up for a runner that is idle.
constexpr std::chrono::minutes subscription_time{10};

} // namespace

clock::time_point image_events::last_change(const std::string& socket_path) {
    std::array<char, 4096> buffer{};
    while (socket_) {
        const auto size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
        if (size < 0 && errno == EAGAIN) {
            return last_change_;
        }
        if (size <= 0) {
            socket_.close();
        } else if (contains({buffer.data(), static_cast<std::size_t>(size)}, "}")) {
            last_change_ = clock::now();
        }
    }
    if (!socket_path.empty() && clock::now() - image_poll_interval >= subscribed_at_) {
        subscribe(socket_path);
    }
    return socket_ ? last_change_ : clock::now() - image_poll_interval;
}

void image_events::subscribe(const std::string& socket_path) {
    subscribed_at_ = last_change_ = clock::now();
    const auto exact = std::chrono::system_clock::now().time_since_epoch();
    const auto now = std::chrono::floor<std::chrono::seconds>(exact);
    const std::chrono::nanoseconds nanoseconds = exact - now;
    // With "since", the engine repeats what happens before it has read this. HTTP/1.0 spares us chunks.
    const auto request =
        "GET /events?filters=%7B%22type%22%3A%5B%22image%22%5D%7D&since=" + std::to_string(now.count()) + '.' +
        std::to_string(1'000'000'000 + nanoseconds.count()).substr(1) +
        "&until=" + std::to_string((now + subscription_time).count()) + " HTTP/1.0\r\n\r\n";
    sockaddr_un address{AF_UNIX, {}};
    socket_path.copy(address.sun_path, sizeof address.sun_path - 1);
    socket_ = descriptor{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        std::cmp_not_equal(::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL), request.size())) {
        socket_.close();
    }
}

} // namespace cofferdam
