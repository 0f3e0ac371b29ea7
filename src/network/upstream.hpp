#pragma once

#include "network/connection.hpp"
#include "network/routes.hpp"

namespace cofferdam::network {

/// The certificates that a runner trusts: the system's. They are read when they are first needed.
class trust;
std::shared_ptr<trust> make_trust();

/// The host's connection to a server.
class upstream final : public byte_stream {
public:
    explicit upstream(const executor& strand);
    upstream(const upstream&) = delete;
    upstream& operator=(const upstream&) = delete;
    ~upstream() override;

    /// Resolves the name once, and connects only to those of its addresses that it has checked. Throws `refusal`.
    awaitable<void> connect(const route& way, const allow_list& hosts, trust& roots, std::chrono::milliseconds timeout);

    awaitable<std::string> read() override;
    awaitable<void> write(std::string_view bytes) override;
    void end() override;
    /// Ends what is pending, and what is yet to begin.
    void close();

private:
    awaitable<void> secure(const place& where, trust& roots, std::chrono::milliseconds timeout);

    struct sockets;
    std::unique_ptr<sockets> to_;
    bool closed_ = false;
};

} // namespace cofferdam::network
