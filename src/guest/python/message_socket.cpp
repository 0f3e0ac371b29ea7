#include "guest/python/message_socket.hpp"

#include <cerrno>
#include <cstring>

#include <poll.h>
#include <sys/socket.h>

namespace cofferdam::guest {

descriptor message_socket::open() {
    std::array fds{-1, -1};
    ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data());
    socket_ = descriptor{fds[0]};
    inodes_ = {inode_of(fds[0]), inode_of(fds[1])};
    return descriptor{fds[1]};
}

bool message_socket::send(std::string_view text, std::span<const int> fds) const {
    iovec content{const_cast<char*>(text.data()), text.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(4 * sizeof(int))> control{};
    msghdr message{};
    message.msg_iov = &content;
    message.msg_iovlen = 1;
    if (!fds.empty()) {
        message.msg_control = control.data();
        message.msg_controllen = CMSG_SPACE(fds.size_bytes());
        auto* header = reinterpret_cast<cmsghdr*>(control.data());
        header->cmsg_len = CMSG_LEN(fds.size_bytes());
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
    }
    return ::sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<std::string> message_socket::receive(std::chrono::milliseconds timeout) const {
    if (pollfd wanted{socket_.get(), POLLIN, 0}; ::poll(&wanted, 1, static_cast<int>(timeout.count())) <= 0) {
        return std::nullopt;
    }
    std::array<char, 32> buffer{};
    return std::string{receive_into(buffer).value_or("")};
}

std::optional<std::string_view> message_socket::receive_into(std::span<char> buffer) const {
    const auto size = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) {
        return std::nullopt;
    }
    return std::string_view{buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

std::string with_fields(std::string message, const std::vector<std::string>& fields) {
    for (const auto& field : fields) {
        message.append(1, '\0').append(field);
    }
    return message;
}

void message_socket::refuse_more() const {
    ::shutdown(socket_.get(), SHUT_RD);
}

} // namespace cofferdam::guest
