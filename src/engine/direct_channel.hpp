#pragma once

// The engine relays a container's stdin and stdout through two or three processes, which costs a short command as much
// as the command itself. So a guest on this machine gets a Unix socket to talk on instead: the direct channel.
//
// The socket's file is mounted read-only. The socket accepts one connection, before any command runs, and is dead from
// then on.

#include "engine/engine.hpp"

namespace cofferdam {

/// The listening socket of one container's direct channel. Destroying the object closes and deletes the socket.
class channel_listener {
public:
    /// The beginning of every listener's path.
    static constexpr std::string_view path_prefix = "/dev/shm/cofferdam-channel-";

    /// Creates the socket. If that fails, `path` is empty.
    channel_listener();
    channel_listener(const channel_listener&) = delete;
    channel_listener& operator=(const channel_listener&) = delete;
    ~channel_listener();

    /// Returns the file to mount.
    [[nodiscard]] const std::string& path() const { return path_; }

    /// Writes the file "hosts", "passwd" or "group" beside the socket, for the container to mount. Returns its path, or
    /// an empty string on failure. It is deleted with the socket.
    [[nodiscard]] std::string add_file(const std::string& name, std::string_view content) const;

    /// Accepts the connection that the guest of `relayed` says it has made, and returns the same container with its
    /// stream on that connection. Throws if there is no connection.
    [[nodiscard]] std::shared_ptr<container> accept(const executor& strand, std::shared_ptr<container> relayed) const;

    /// Removes the sockets that this user's dead processes have left behind.
    static void remove_abandoned();

private:
    std::string folder_;
    std::string path_;
    int lock_ = -1; ///< Holds a lock on the folder, from before the socket exists, to show that its owner is alive.
    int socket_ = -1;
};

} // namespace cofferdam
