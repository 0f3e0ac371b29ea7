#pragma once

#include "network/byte_stream.hpp"
#include "network/routes.hpp"

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

namespace cofferdam::network {

namespace http = boost::beast::http;

/// One HTTP message that is being relayed. It is parsed and serialized again, so that the receiver cannot interpret it
/// differently from the host, or find a second message inside it.
template <bool IsRequest>
class message {
public:
    /// `buffered` holds bytes that have already been read from `source`.
    message(byte_stream& source, std::size_t header_limit, std::string buffered = {});

    /// Reads the start line and the header fields, and throws `refusal` if they are malformed or too long.
    /// Set `no_body` if no body follows whatever the fields say, as in the response to HEAD.
    awaitable<void> read_head(bool no_body = false);
    http::header<IsRequest>& head() { return parser_.get().base(); }
    /// Serializes the head with `replacements` applied, as `route::fields` describes them. The hop-by-hop fields are
    /// replaced too, so that the connection closes after this message.
    std::string head_for_next_hop(const std::vector<std::pair<std::string, std::string>>& replacements = {});

    awaitable<void> forward_body(byte_stream& destination);
    /// Returns the bytes that have been read but not parsed.
    std::string take_unparsed() { return std::exchange(buffer_, {}); }

private:
    /// Parses some more of the message, reading if necessary. Returns false if the message is malformed or too long.
    awaitable<bool> advance();

    byte_stream& source_;
    std::size_t header_limit_;
    std::string buffer_;
    bool needs_more_ = false;
    bool too_long_ = false;
    http::parser<IsRequest, http::buffer_body> parser_;
};

/// Returns the whole HTTP response for a refusal. The status line has the reason too, because programs show nothing
/// else of a refused CONNECT.
std::string refusal_response(const refusal& refused);

} // namespace cofferdam::network
