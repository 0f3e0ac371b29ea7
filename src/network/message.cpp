#include "network/message.hpp"

#include "base/text.hpp"
#include "protocol/tunnel.hpp"

#include <boost/beast/http/rfc7230.hpp>

#include <algorithm>
#include <sstream>

namespace cofferdam::network {

using http::field;

namespace {

/// Matches a header name against a name or a prefix. CGI and WSGI servers treat an underscore as a dash.
bool header_name_matches(std::string name, std::string_view pattern) {
    std::ranges::replace(name, '_', '-');
    return boost::beast::iequals(pattern.ends_with('-') ? name.substr(0, pattern.size()) : name, pattern);
}

} // namespace

template <bool IsRequest>
message<IsRequest>::message(byte_stream& source, std::size_t header_limit, std::string buffered)
    : source_(source), header_limit_(header_limit), buffer_(std::move(buffered)) {
    parser_.header_limit(static_cast<std::uint32_t>(header_limit));
    parser_.body_limit(UINT64_MAX);
}

template <bool IsRequest>
awaitable<bool> message<IsRequest>::advance() {
    error_code error;
    if (std::exchange(needs_more_, false) || buffer_.empty()) {
        const auto more = co_await source_.read();
        if (more.empty()) {
            if (!parser_.got_some()) {
                throw disconnected{};
            }
            parser_.put_eof(error);
            co_return !error;
        }
        buffer_ += more;
    }
    buffer_.erase(0, parser_.put(asio::buffer(buffer_), error));
    needs_more_ = error == http::error::need_more;
    // The limit also applies to the size line of a chunk, and to a trailer.
    too_long_ = error == http::error::header_limit || (needs_more_ && buffer_.size() > header_limit_);
    co_return !too_long_ && (!error || needs_more_ || error == http::error::need_buffer);
}

template <bool IsRequest>
awaitable<void> message<IsRequest>::read_head(bool no_body) {
    parser_.skip(no_body);
    for (bool valid = true; !valid || !parser_.is_header_done();) {
        if (!valid) {
            const auto fault =
                too_long_ ? "has over " + std::to_string(header_limit_) + " bytes of headers" : "is not HTTP/1";
            const auto request_status = too_long_ ? 431U : 400U;
            throw refusal{IsRequest ? request_status : 502U,
                          (IsRequest ? "the request " : "the server's answer ") + fault};
        }
        valid = co_await advance();
    }
    if constexpr (!IsRequest) {
        if (head().result_int() < 100) {
            throw refusal{502, "the server's answer has a status below 100"};
        }
    }
    if (const auto coding = head()[field::transfer_encoding];
        !coding.empty() && !boost::beast::iequals(coding, "chunked")) {
        throw refusal{IsRequest ? 400U : 502U, "the only transfer coding that is passed on is chunked"};
    }
}

template <bool IsRequest>
std::string
message<IsRequest>::head_for_next_hop(const std::vector<std::pair<std::string, std::string>>& replacements) {
    auto& fields = head();
    const std::string hop_by_hop{fields[field::connection]};
    for (const auto name : http::token_list{hop_by_hop}) {
        fields.erase(name);
    }
    for (const auto name : {field::keep_alive, field::proxy_connection, field::proxy_authorization, field::te,
                            field::trailer, field::upgrade, field::expect, field::transfer_encoding}) {
        fields.erase(name);
    }
    for (const auto& [name, value] : replacements) {
        for (auto entry = fields.begin(); entry != fields.end();) {
            const bool same =
                boost::beast::iequals(entry->name_string(), name) || header_name_matches(entry->name_string(), name);
            entry = same ? fields.erase(entry) : std::next(entry);
        }
        if (!value.empty()) {
            fields.insert(name, value);
        }
    }
    fields.set(field::connection, "close");
    if (parser_.chunked() && !parser_.is_done()) {
        fields.erase(field::content_length);
        fields.set(field::transfer_encoding, "chunked");
    } else if (const auto length = parser_.content_length()) {
        fields.set(field::content_length, std::to_string(*length));
    }

    std::string text;
    const char* version = fields.version() >= 11 ? "HTTP/1.1" : "HTTP/1.0";
    if constexpr (IsRequest) {
        text.append(fields.method_string()).append(" ").append(fields.target()).append(" ").append(version);
    } else {
        text.append(version).append(' ' + std::to_string(fields.result_int()) + ' ').append(fields.reason());
    }
    for (const auto& entry : fields) {
        text.append("\r\n").append(entry.name_string()).append(": ").append(entry.value());
    }
    return text + "\r\n\r\n";
}

template <bool IsRequest>
awaitable<void> message<IsRequest>::forward_body(byte_stream& destination) {
    while (!parser_.is_done()) {
        std::string part(std::clamp<std::size_t>(buffer_.size(), 16UL << 10U, protocol::tunnel_data::max_bytes), '\0');
        auto& body = parser_.get().body();
        body.data = part.data();
        body.size = part.size();
        const bool valid = co_await advance();
        if (!valid) {
            throw disconnected{};
        }
        part.resize(part.size() - body.size);
        if (parser_.chunked() && !part.empty()) {
            std::ostringstream size;
            size << std::hex << part.size() << "\r\n";
            part.insert(0, size.str()).append("\r\n");
        }
        part += parser_.chunked() && parser_.is_done() ? "0\r\n\r\n" : "";
        if (!part.empty()) {
            co_await destination.write(part);
        }
    }
}

template class message<true>;
template class message<false>;

std::string refusal_response(const refusal& refused) {
    const auto text = "cofferdam: " + printable(refused.reason);
    return "HTTP/1.1 " + std::to_string(refused.status) + ' ' + text +
           (refused.status == 401 ? "\r\nWWW-Authenticate: Bearer" : "") +
           "\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: " + std::to_string(text.size() + 1) +
           "\r\n\r\n" + text + '\n';
}

} // namespace cofferdam::network
