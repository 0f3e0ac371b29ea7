#pragma once

#include "testing/shell.hpp"

namespace testing {

/// Runs the HTTP server in server.py until this object is destroyed. With `tls`, the server's self-signed certificate
/// for 127.0.0.1 is the file `certificate` in `files`.
class server {
public:
    explicit server(bool tls = false);
    server(const server&) = delete;
    server& operator=(const server&) = delete;
    ~server();

    /// Returns how many lines of the server's log equal `line`.
    [[nodiscard]] int count(const std::string& line) const;

    folder files;
    std::string port;
    std::string address; ///< The address includes the port.
    std::string url;

private:
    int pid_ = 0;
};

} // namespace testing
