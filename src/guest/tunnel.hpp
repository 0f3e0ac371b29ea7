#pragma once

#include "guest/posix.hpp"
#include "protocol/tunnel.hpp"

#include <array>
#include <map>

#include <poll.h>

namespace cofferdam::guest {

/// The guest's end of protocol/tunnel.hpp. It understands nothing of what it carries.
class tunnel {
public:
    explicit tunnel(std::string& wire) : wire_(wire) {}

    /// False, with errno, if it cannot.
    bool listen(const protocol::setup& setup);

    void add_to(std::vector<pollfd>& fds) const;
    /// What `add_to` added, with nothing changed since.
    void serve(const pollfd* polled);
    /// False if it is malformed.
    bool handle(const protocol::frame& frame);

    /// Once no process is left. Those that were never accepted too, which the next command would get.
    void drop_all();
    [[nodiscard]] std::uint64_t accepted() const { return last_id_; }

private:
    struct connection {
        descriptor socket; ///< Invalid once it has failed.
        std::string pending;
        std::uint64_t credit = protocol::tunnel_window;
        bool read_all = false;
        bool host_ended = false;
        bool host_closed = false;

        /// It only waits for the command to close it, and does not count against the limit.
        [[nodiscard]] bool answered() const { return host_closed && pending.empty(); }
    };

    void accept(protocol::service which);
    void read(std::uint64_t id, connection& one);
    void write(std::uint64_t id, connection& one);
    void fail(std::uint64_t id, connection& one);
    void forget_closed();
    [[nodiscard]] bool has_room() const;

    std::string& wire_;
    std::array<descriptor, 2> listeners_;
    std::size_t most_ = 0;
    std::map<std::uint64_t, connection> connections_;
    std::uint64_t last_id_ = 0;
};

} // namespace cofferdam::guest
