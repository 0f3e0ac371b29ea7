#include "rpc/json_rpc.hpp"

#include "base/bounded_json.hpp"
#include "base/json.hpp"
#include "base/json_writer.hpp"

#include <boost/json/serialize.hpp>

#include <stdexcept>

namespace cofferdam::rpc {
namespace {

namespace json = boost::json;

std::string response_text(std::string_view id, std::string_view field, std::string_view content) {
    json_object message;
    message.text("jsonrpc", "2.0");
    message.raw("id", id);
    message.raw(field, content);
    return message.finish();
}

std::string error_response_text(std::string_view id, const call_error& error) {
    json_object fields;
    fields.number("code", error.code);
    fields.text("message", error.message);
    if (!error.data.empty()) {
        fields.raw("data", json::serialize(error.data));
    }
    return response_text(id, "error", fields.finish());
}

std::string parse_error_text(std::string_view id, std::string_view cause) {
    return error_response_text(id, {codes::parse_error, "Parse error: " + std::string{cause}});
}

/// Finds the id of a message that is malformed only by half of a surrogate pair. Models do write those, and the client
/// waits for a response with its id.
std::string id_despite_surrogates(std::string message, std::size_t max_depth) {
    for (auto escape = message.find("\\u"); escape != std::string::npos; escape = message.find("\\u", escape + 2)) {
        if (char& digit = message[escape + 2]; digit == 'd' || digit == 'D') {
            digit = '1';
        }
    }
    try {
        return id_to_json(member(parse_bounded_json(message, max_depth).value, "id"));
    } catch (const std::invalid_argument&) {
        return std::string{null_id};
    }
}

} // namespace

/// Collects the responses to one incoming message, and sends them after the last one.
class response_group {
public:
    response_group(message_sink send, std::size_t size, bool is_batch)
        : send_(std::move(send)), remaining_(size), is_batch_(is_batch) {}

    /// Call once for each part of the message, with an empty string if that part gets no response.
    void add(const std::string& response) {
        text_ += (text_.empty() || response.empty() ? "" : ",") + response;
        if (--remaining_ == 0 && !text_.empty()) {
            send_(is_batch_ ? '[' + text_ + ']' : std::move(text_));
        }
    }

private:
    message_sink send_;
    std::size_t remaining_;
    bool is_batch_;
    std::string text_;
};

std::string id_to_json(const json::value& id, const std::string& written_id) {
    if (!id.is_string() && !id.is_number()) {
        return std::string{null_id};
    }
    return id.is_double() && !written_id.empty() ? written_id : json::serialize(id);
}

void responder::succeed(std::string_view result_json) const {
    group_->add(response_text(id_, "result", result_json));
}

void responder::fail(const call_error& error) const {
    group_->add(error_response_text(id_, error));
}

void responder::discard() const {
    group_->add({});
}

dispatcher::dispatcher(message_sink send, request_handler on_request, notification_handler on_notification)
    : send_(std::move(send)), on_request_(std::move(on_request)), on_notification_(std::move(on_notification)) {}

void dispatcher::reject(std::string_view cause) const {
    send_(parse_error_text(null_id, cause));
}

void dispatcher::receive(std::string_view message, std::size_t max_depth) const {
    parsed_json parsed;
    try {
        parsed = parse_bounded_json(message, max_depth);
    } catch (const std::invalid_argument& thrown) {
        send_(parse_error_text(id_despite_surrogates(std::string{message}, max_depth), thrown.what()));
        return;
    }
    const auto batch = batches_allowed_ ? items(parsed.value) : std::span<const json::value>{};
    const auto parts = batch.empty() ? std::span<const json::value>{&parsed.value, 1} : batch;
    const auto group = std::make_shared<response_group>(send_, parts.size(), !batch.empty());
    for (const auto& part : parts) {
        dispatch(part, responder{id_to_json(member(part, "id"), parsed.written_id), group});
    }
}

void dispatcher::dispatch(const json::value& message, const responder& respond) const {
    const auto& method = member(message, "method");
    const auto& params = member(message, "params");
    const auto has = [&](std::string_view key) { return message.is_object() && message.get_object().contains(key); };
    if (method.is_string() && !has("id")) {
        on_notification_(method.get_string(), params);
        respond.discard();
    } else if (!method.is_string() && (has("result") || has("error"))) {
        respond.discard();
    } else if (member(message, "jsonrpc") != "2.0" || !method.is_string() || respond.id() == null_id) {
        respond.fail({codes::invalid_request,
                      R"(A request is an object with "jsonrpc": "2.0", a method, and a string or a number as id)"});
    } else if (!params.is_object() && !params.is_null()) {
        respond.fail({codes::invalid_params, "params must be an object"});
    } else {
        try {
            on_request_(method.get_string(), params, respond);
        } catch (const call_error& error) {
            respond.fail(error);
        }
    }
}

} // namespace cofferdam::rpc
