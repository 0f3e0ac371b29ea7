#pragma once

#include "testing/shell.hpp"

namespace testing {

/// server.py, until this is destroyed. With `tls`, its own certificate for 127.0.0.1 is `certificate` in `files`.
class server {
public:
    explicit server(bool tls = false);
    server(const server&) = delete;
    server& operator=(const server&) = delete;
    ~server();

    /// How many lines of its log are `line`.
    [[nodiscard]] int count(const std::string& line) const;

    folder files;
    std::string port;
    std::string address; ///< With the port.
    std::string url;

private:
    int pid_ = 0;
};

} // namespace testing
