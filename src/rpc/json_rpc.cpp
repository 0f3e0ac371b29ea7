#include "rpc/json_rpc.hpp"

#include "base/json.hpp"
#include "base/json_writer.hpp"

#include <boost/json/serialize.hpp>

#include <stdexcept>

namespace cofferdam::rpc {
namespace {

namespace json = boost::json;

constexpr std::size_t long_line = 256UL << 10U;

message response_with(std::string_view id, std::string_view field, message content) {
    message response{R"({"jsonrpc":"2.0",)" + (id.empty() ? "" : R"("id":)" + std::string{id} + ',') + '"' +
                     std::string{field} + "\":"};
    response.append(std::move(content));
    response.json += '}';
    return response;
}

message error_response(std::string_view id, const call_error& error) {
    json_object fields;
    fields.number("code", error.code);
    fields.text("message", error.message);
    if (!error.data.empty()) {
        fields.raw("data", json::serialize(error.data));
    }
    return response_with(id, "error", fields.finish());
}

std::string id_in(std::string_view message, std::size_t max_depth) {
    try {
        return id_to_json(member(parse_bounded_json(message, max_depth).value, "id"));
    } catch (const std::invalid_argument&) {
        return std::string{null_id};
    }
}

/// Finds the id of a message that cannot be parsed, because its client waits for a response with that id. This works if
/// the id comes before the params, or if the only fault is half of a surrogate pair, which models do write.
std::string id_of_malformed(std::string message, std::size_t max_depth) {
    if (const auto params = message.find(R"("params")"); params != std::string::npos) {
        if (auto id = id_in(message.substr(0, params) + R"("params":0})", max_depth); id != null_id) {
            return id;
        }
    }
    for (auto escape = message.find("\\u"); escape != std::string::npos; escape = message.find("\\u", escape + 2)) {
        if (char& digit = message[escape + 2]; digit == 'd' || digit == 'D') {
            digit = '1';
        }
    }
    return id_in(message, max_depth);
}

} // namespace

/// Collects the responses to one incoming message, and sends them after the last one.
class response_group {
public:
    response_group(message_sink send, std::size_t size, bool is_batch, bool omit_null_ids = false)
        : omits_null_ids(omit_null_ids), send_(std::move(send)), remaining_(size), is_batch_(is_batch) {}

    /// Call once for each part of the message, with an empty one if that part gets no response.
    void add(message response) {
        if (!is_batch_) {
            whole_ = std::move(response);
        } else if (!response.json.empty()) {
            // If memory runs out, it does so before `whole_` changes, and the caller can add an error instead.
            message item{whole_.json.empty() ? "[" : ","};
            item.append(std::move(response));
            whole_.append(std::move(item));
        }
        if (--remaining_ == 0 && !whole_.json.empty()) {
            whole_.json.append(is_batch_ ? "]" : "");
            send_(std::move(whole_));
        }
    }

    const bool omits_null_ids;

private:
    message_sink send_;
    std::size_t remaining_;
    bool is_batch_;
    message whole_;
};

call_error out_of_memory_error() {
    return {codes::server_error, "there is not enough memory for this call or its result", {{"errno", ENOMEM}}};
}

std::string id_near_start(std::string_view message) {
    message = message.substr(0, 1024);
    for (auto comma = message.find(','); comma != std::string_view::npos; comma = message.find(',', comma + 1)) {
        if (auto id = id_in(std::string{message.substr(0, comma)} + '}', 2); id != null_id) {
            return id;
        }
    }
    return std::string{null_id};
}

std::string request_text(std::string_view id, std::string_view method, const json::object& params) {
    json_object message;
    message.text("jsonrpc", "2.0");
    if (!id.empty()) {
        message.raw("id", id);
    }
    message.text("method", method);
    message.raw("params", json::serialize(params));
    return message.finish();
}

std::string id_to_json(const json::value& id, const std::string& written_id) {
    if (!id.is_string() && !id.is_number()) {
        return std::string{null_id};
    }
    return id.is_double() && !written_id.empty() ? written_id : json::serialize(id);
}

responder responder::silent() {
    return {std::string{null_id}, std::make_shared<response_group>([](const message&) {}, 1, false)};
}

void responder::succeed(message result) const {
    try {
        group_->add(response_with(id_, "result", std::move(result)));
    } catch (const std::bad_alloc&) {
        fail(out_of_memory_error());
    }
}

void responder::fail(const call_error& error) const {
    group_->add(error_response(group_->omits_null_ids && id_ == null_id ? "" : id_, error));
}

void responder::discard() const {
    group_->add({});
}

std::function<void()> json_rpc_server::parse(input_line line, std::size_t max_depth) {
    const auto refuse = [this](std::string cause, std::string id) {
        return [this, cause = std::move(cause), id = std::move(id)] {
            refuse_whole(id, {codes::parse_error, "Parse error: " + cause});
        };
    };
    if (!line.error.empty()) {
        return refuse(line.error, id_near_start(line.text));
    }
    try {
        try {
            auto parsed = parse_bounded_json(line.text, max_depth);
            auto size = line.text.size();
            for (const auto& part : line.parts) {
                size += part.size();
            }
            if (line.text.size() > long_line) {
                line.text.substr(0, 1024).swap(line.text);
                detach_data_of(parsed.value, line.parts);
            }
            return [this, parsed = std::move(parsed), size, parts = std::move(line.parts)]() mutable {
                incoming_parts_.assign(std::move_iterator{parts.begin()}, std::move_iterator{parts.end()});
                receive(parsed, size);
                incoming_parts_.clear();
            };
        } catch (const std::invalid_argument& thrown) {
            return refuse(thrown.what(), id_of_malformed(line.text, max_depth));
        }
    } catch (const std::bad_alloc&) {
        return refuse(std::string{no_memory_for_line}, id_near_start(line.text));
    }
}

void json_rpc_server::refuse_whole(std::string id, const call_error& error) const {
    responder{std::move(id), std::make_shared<response_group>(send_, 1, false, omits_null_ids_)}.fail(error);
}

void json_rpc_server::detach_data_of(json::value& message, std::vector<std::string>& parts) const {
    auto* batch = message.if_array();
    for (auto& call : batch != nullptr ? std::span{batch->data(), batch->size()} : std::span{&message, 1}) {
        if (member(call, "params").is_object()) {
            detach_data(text_of(member(call, "method")), call.at("params").get_object(), parts);
        }
    }
}

void json_rpc_server::receive(const parsed_json& message, std::size_t size) {
    const auto batch = allows_batches_ ? items(message.value) : std::span<const json::value>{};
    if (batch.size() > max_batch) {
        refuse_whole(std::string{null_id}, {codes::invalid_request, "A batch may have at most " +
                                                                        std::to_string(max_batch) + " requests here"});
        return;
    }
    const auto parts = batch.empty() ? std::span<const json::value>{&message.value, 1} : batch;
    const auto group = std::make_shared<response_group>(send_, parts.size(), !batch.empty(), omits_null_ids_);
    incoming_bytes_ = size / parts.size();
    for (const auto& part : parts) {
        dispatch(part, message.ambiguity, responder{id_to_json(member(part, "id"), message.written_id), group});
    }
}

void json_rpc_server::dispatch(const json::value& message, const std::string& ambiguity, const responder& respond) {
    const auto& method = member(message, "method");
    const auto& params = member(message, "params");
    const auto has = [&](std::string_view key) { return message.is_object() && message.get_object().contains(key); };
    if (method.is_string() && !has("id")) {
        if (ambiguity.empty()) {
            on_notification(method.get_string(), params);
        }
        respond.discard();
    } else if (!method.is_string() && (has("result") || has("error"))) {
        on_response(respond.id(), ambiguity.empty() ? member(message, "result") : json::value{});
        respond.discard();
    } else if (!ambiguity.empty()) {
        respond.fail({codes::invalid_request, ambiguity});
    } else if (member(message, "jsonrpc") != "2.0" || !method.is_string() || respond.id() == null_id) {
        respond.fail({codes::invalid_request,
                      R"(A request is an object with "jsonrpc": "2.0", a method, and a string or a number as id)"});
    } else if (!params.is_object() && !params.is_null()) {
        respond.fail({codes::invalid_params, "params must be an object"});
    } else {
        try {
            on_request(method.get_string(), params, respond);
        } catch (const call_error& error) {
            respond.fail(error);
        } catch (const std::bad_alloc&) {
            respond.fail(out_of_memory_error());
        }
    }
}

} // namespace cofferdam::rpc
