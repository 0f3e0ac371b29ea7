#include "service/exchange.hpp"

#include "base/background.hpp"
#include "base/bounded_json.hpp"
#include "base/json_writer.hpp"

#include <boost/algorithm/string/predicate.hpp>

namespace cofferdam::service {
namespace {

/// Removes and returns what comes before the first `separator`, and drops that too.
std::string_view take_until(std::string_view& text, char separator) {
    const auto part = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    return part;
}

} // namespace

target parse_target(std::string_view text) {
    target parts;
    auto path = take_until(text, '?');
    parts.query = text;
    if (path.starts_with("/k/")) {
        path.remove_prefix(3);
        parts.key = take_until(path, '/');
    }
    // A base URL may end with a slash, and so may a route.
    path.remove_prefix(std::min(path.find_first_not_of('/'), path.size()));
    parts.path = '/' + std::string{path.substr(0, path.find_last_not_of('/') + 1)};
    return parts;
}

std::string_view target::parameter(std::string_view name) const {
    for (std::string_view rest = query; !rest.empty();) {
        if (auto assignment = take_until(rest, '&'); take_until(assignment, '=') == name) {
            return assignment;
        }
    }
    return {};
}

std::string_view bearer_key(std::string_view authorization) {
    if (!boost::algorithm::iequals(take_until(authorization, ' '), "Bearer", std::locale::classic())) {
        return {};
    }
    return authorization.substr(std::min(authorization.find_first_not_of(' '), authorization.size()));
}

response http_error::to_response() const {
    json_object fields;
    fields.text("error", message);
    fields.text("error_code", code);
    response answer{status, fields.finish()};
    if (status == 401) {
        answer.headers.emplace_back("WWW-Authenticate", "Bearer");
    } else if (status == 429 || status == 503 || status == 504) {
        answer.headers.emplace_back("Retry-After", "1");
    }
    return answer;
}

std::string_view exchange::header(const std::string& lower_case_name) const {
    const auto found = headers.find(lower_case_name);
    return found != headers.end() ? std::string_view{found->second} : "";
}

void exchange::abandon() {
    is_abandoned = true;
    cancellation.emit(asio::cancellation_type::terminal);
    changes.notify();
}

awaitable<void> exchange::read_json(std::function<void(const boost::json::object&)> read) {
    const auto parse = [&] {
        const auto parsed = parse_bounded_json(std::exchange(body, {}), max_depth);
        if (!parsed.ambiguity.empty() || !parsed.value.is_object()) {
            throw std::invalid_argument{parsed.ambiguity.empty() ? "the body must be a JSON object" : parsed.ambiguity};
        }
        read(parsed.value.get_object());
    };
    co_await work_on(body.size(), parse);
}

awaitable<void> work_on(std::size_t bytes, std::function<void()> work) {
    if (bytes <= 64UL << 10U) {
        work();
    } else {
        co_await offload(std::move(work), effort::bulk);
    }
}

} // namespace cofferdam::service
