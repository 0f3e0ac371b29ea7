#pragma once

#include "network/connection.hpp"
#include "network/routes.hpp"

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

namespace cofferdam::network {

namespace http = boost::beast::http;

/// One HTTP message on its way through. It is parsed and written anew, so the other side cannot read it in another way
/// than this one has, nor find a second message in it.
template <bool IsRequest>
class message {
public:
    /// `early` has been read from `from` already.
    message(byte_stream& from, std::size_t header_limit, std::string early = {});

    /// Throws `refusal` if it is malformed or too long. With `no_body`, as after HEAD, its fields announce none.
    awaitable<void> read_head(bool no_body = false);
    http::header<IsRequest>& head() { return parser_.get().base(); }
    /// With the fields of this hop replaced: the connection closes after it.
    std::string head_for_next_hop(const std::vector<std::pair<std::string, std::string>>& replaced = {});

    awaitable<void> pass_body(byte_stream& to);
    /// What has been read beyond what was parsed.
    std::string take_rest() { return std::exchange(buffer_, {}); }

private:
    /// Parses some more. False if that cannot be done.
    awaitable<bool> advance();

    byte_stream& from_;
    std::size_t header_limit_;
    std::string buffer_;
    bool needs_more_ = false;
    bool too_long_ = false;
    http::parser<IsRequest, http::buffer_body> parser_;
};

/// A whole answer, with the reason in its status line too: of a refused CONNECT, programs show no more than that.
std::string answer_for(const refusal& why);

} // namespace cofferdam::network
