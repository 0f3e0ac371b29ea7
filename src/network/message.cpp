#include "network/message.hpp"

#include "base/text.hpp"

#include <boost/beast/http/rfc7230.hpp>

#include <algorithm>
#include <sstream>

namespace cofferdam::network {

using http::field;

namespace {

/// To CGI and WSGI, an underscore is a dash.
bool is_named(std::string name, std::string_view wanted) {
    std::ranges::replace(name, '_', '-');
    return boost::beast::iequals(wanted.ends_with('-') ? name.substr(0, wanted.size()) : name, wanted);
}

} // namespace

template <bool IsRequest>
message<IsRequest>::message(byte_stream& from, std::size_t header_limit, std::string early)
    : from_(from), header_limit_(header_limit), buffer_(std::move(early)) {
    parser_.header_limit(static_cast<std::uint32_t>(header_limit));
    parser_.body_limit(UINT64_MAX);
}

template <bool IsRequest>
awaitable<bool> message<IsRequest>::advance() {
    error_code error;
    if (std::exchange(needs_more_, false) || buffer_.empty()) {
        const auto more = co_await from_.read();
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
    // The line of a chunk, and a trailer, must fit the limit too.
    too_long_ = error == http::error::header_limit || (needs_more_ && buffer_.size() > header_limit_);
    co_return !too_long_ && (!error || needs_more_ || error == http::error::need_buffer);
}

template <bool IsRequest>
awaitable<void> message<IsRequest>::read_head(bool no_body) {
    parser_.skip(no_body);
    for (bool sound = true; !sound || !parser_.is_header_done();) {
        if (!sound) {
            const auto fault =
                too_long_ ? "has over " + std::to_string(header_limit_) + " bytes of headers" : "is not HTTP/1";
            const auto of_request = too_long_ ? 431U : 400U;
            throw refusal{IsRequest ? of_request : 502U, (IsRequest ? "the request " : "the server's answer ") + fault};
        }
        sound = co_await advance();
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
std::string message<IsRequest>::head_for_next_hop(const std::vector<std::pair<std::string, std::string>>& replaced) {
    auto& fields = head();
    const std::string listed{fields[field::connection]};
    for (const auto name : http::token_list{listed}) {
        fields.erase(name);
    }
    for (const auto name : {field::keep_alive, field::proxy_connection, field::proxy_authorization, field::te,
                            field::trailer, field::upgrade, field::expect, field::transfer_encoding}) {
        fields.erase(name);
    }
    for (const auto& [name, value] : replaced) {
        for (auto one = fields.begin(); one != fields.end();) {
            const bool same = boost::beast::iequals(one->name_string(), name) || is_named(one->name_string(), name);
            one = same ? fields.erase(one) : std::next(one);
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
    for (const auto& one : fields) {
        text.append("\r\n").append(one.name_string()).append(": ").append(one.value());
    }
    return text + "\r\n\r\n";
}

template <bool IsRequest>
awaitable<void> message<IsRequest>::pass_body(byte_stream& to) {
    while (!parser_.is_done()) {
        std::string part(std::clamp<std::size_t>(buffer_.size(), 16UL << 10U, protocol::tunnel_data::most), '\0');
        auto& body = parser_.get().body();
        body.data = part.data();
        body.size = part.size();
        const bool sound = co_await advance();
        if (!sound) {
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
            co_await to.write(part);
        }
    }
}

template class message<true>;
template class message<false>;

std::string answer_for(const refusal& why) {
    const auto text = "cofferdam: " + printable(why.reason);
    return "HTTP/1.1 " + std::to_string(why.status) + ' ' + text +
           (why.status == 401 ? "\r\nWWW-Authenticate: Bearer" : "") +
           "\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: " + std::to_string(text.size() + 1) +
           "\r\n\r\n" + text + '\n';
}

} // namespace cofferdam::network
