#include "guest/limits/socket_watch.hpp"

#include <algorithm>
#include <charconv>

#include <unistd.h>

namespace cofferdam::guest {
namespace {

using namespace std::chrono_literals;

/// A few connections may hold this much in ordinary use. Under cgroup v2 the kernel would shrink their buffers instead
/// of killing anything.
constexpr std::uint64_t ordinary_socket_bytes = 16UL << 20U;
/// More than the loopback carries in a millisecond.
constexpr std::uint64_t socket_bytes_per_ms = 16UL << 20U;
constexpr clock::duration longest_socket_interval = 320ms;

/// Returns the buffers of all the machine's sockets, from the text of /proc/net/sockstat.
std::uint64_t bytes_of_all_sockets(std::string_view totals) {
    std::uint64_t pages = 0;
    for (const auto line : split(totals, '\n')) {
        pages += number_after(line, "mem").value_or(0);
    }
    return pages * static_cast<std::uint64_t>(::getpagesize());
}

/// Returns the bytes that wait in the container's own sockets. Reading these tables takes milliseconds.
std::uint64_t bytes_of_own_sockets() {
    std::uint64_t total = 0;
    for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6", "/proc/net/udp", "/proc/net/udp6"}) {
        const auto rows = read_all(open_for_reading(table));
        for (const auto row : split(rows, '\n')) {
            auto columns = split(row, ' ');
            std::erase(columns, "");
            // This column is "tx_queue:rx_queue".
            for (const auto queue : split(columns.size() > 4 ? columns[4] : "", ':')) {
                std::uint64_t bytes = 0;
                std::from_chars(queue.data(), queue.data() + queue.size(), bytes, 16);
                total += bytes;
            }
        }
    }
    return total;
}

} // namespace

clock::duration socket_watch::busy_interval() const {
    return std::chrono::milliseconds{std::clamp<std::uint64_t>(limit_ / socket_bytes_per_ms, 2, 320)};
}

void socket_watch::begin(std::uint64_t memory_limit) {
    limit_ = memory_limit;
    interval_ = busy_interval();
    next_check_ = limit_ == UINT64_MAX || environment_.counts_socket_buffers() ? clock::time_point::max()
                                                                               : clock::now() + interval_;
}

bool socket_watch::check() {
    const auto cpu_us = environment_.commands_cpu_us();
    const bool idle = cpu_us < cpu_us_ + 500;
    cpu_us_ = idle ? cpu_us_ : cpu_us;
    interval_ = idle ? std::min(2 * interval_, longest_socket_interval) : busy_interval();
    next_check_ = clock::now() + interval_;
    const auto all = bytes_of_all_sockets(read_short(totals_));
    if (all <= ordinary_socket_bytes) {
        return false;
    }
    const auto room = std::max(limit_ - std::min(limit_, environment_.memory_in_use()), ordinary_socket_bytes);
    const auto has_own_sockets = [](std::string_view totals) { return number_after(totals, "used").value_or(0) > 4; };
    return all > room && has_own_sockets(read_short(totals_)) && bytes_of_own_sockets() > room;
}

} // namespace cofferdam::guest
