#include "guest/posix.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <ctime>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

namespace cofferdam::guest {

std::uint64_t guest_cpu_us() {
    timespec time{};
    static_cast<void>(::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time));
    return static_cast<std::uint64_t>((time.tv_sec * 1'000'000) + (time.tv_nsec / 1000));
}

std::uint64_t online_cpus() {
    static const auto count = static_cast<std::uint64_t>(std::max(::sysconf(_SC_NPROCESSORS_ONLN), 1L));
    return count;
}

void set_non_blocking(int fd) {
    ::fcntl(fd, F_SETFL, O_NONBLOCK);
}

void set_terminal_size(const descriptor& terminal, std::uint16_t rows, std::uint16_t columns) {
    const winsize size{rows, columns, 0, 0};
    ::ioctl(terminal.get(), TIOCSWINSZ, &size);
}

descriptor open_for_reading(const std::string& path) {
    return descriptor{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
}

descriptor connect_to_socket(const std::string& path) {
    descriptor socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    sockaddr_un address{AF_UNIX, {}};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
        socket.close();
    }
    return socket;
}

std::uint64_t inode_of(int fd) {
    struct stat status{};
    return ::fstat(fd, &status) == 0 ? status.st_ino : 0;
}

std::string read_all(const descriptor& file) {
    std::string text;
    std::array<char, 4096> buffer;
    for (;;) {
        const auto size = ::pread(file.get(), buffer.data(), buffer.size(), static_cast<off_t>(text.size()));
        if (size <= 0) {
            return text;
        }
        text.append(buffer.data(), static_cast<std::size_t>(size));
    }
}

std::string read_short(const descriptor& file) {
    std::array<char, 4096> buffer;
    const auto size = ::pread(file.get(), buffer.data(), buffer.size(), 0);
    return {buffer.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

std::optional<std::uint64_t> leading_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    return parsed.ec == std::errc{} ? std::optional{number} : std::nullopt;
}

void discard_from(descriptor& pipe) {
    std::array<char, 64UL << 10U> discarded;
    if (const auto size = ::read(pipe.get(), discarded.data(), discarded.size());
        size == 0 || (size < 0 && errno != EAGAIN)) {
        pipe.close();
    }
}

std::optional<std::uint64_t> number_after(std::string_view text, std::string_view key) {
    for (auto position = text.find(key); position != std::string_view::npos; position = text.find(key, position + 1)) {
        const auto rest = text.substr(position + key.size());
        if ((position == 0 || text[position - 1] == '\n' || text[position - 1] == ' ') && rest.starts_with(' ')) {
            return leading_number(rest.substr(1));
        }
    }
    return std::nullopt;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    for (auto position = text.find(separator); position != std::string_view::npos; position = text.find(separator)) {
        parts.push_back(text.substr(0, position));
        text.remove_prefix(position + 1);
    }
    parts.push_back(text);
    return parts;
}

std::string describe_error(std::string_view context, int error) {
    return std::string{context} + ": " + std::strerror(error);
}

} // namespace cofferdam::guest
