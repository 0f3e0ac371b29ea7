#include "serve/server.hpp"

#include "base/text.hpp"

namespace cofferdam::serve {

method_table table_of(std::initializer_list<std::vector<method>> groups) {
    method_table all;
    for (const auto& group : groups) {
        for (const auto& entry : group) {
            all.emplace(entry.name, entry);
        }
    }
    return all;
}

const method_table& local_methods() {
    static const auto methods = table_of({runner_methods(), command_methods(), sandbox_methods(), workspace_methods()});
    return methods;
}

server::server(session& state, const method_table& methods, rpc::message_sink send)
    : json_rpc_server([this, send = std::move(send)](rpc::message answer) {
          answer.in_parts = state_.answers_in_parts;
          send(std::move(answer));
      }),
      state_(state), methods_(methods) {
    allows_batches_ = true;
}

void server::cancel_all() {
    state_.cancel_commands();
    calls.cancel_all();
}

void server::detach_data(std::string_view name, boost::json::object& params, std::vector<std::string>& parts) const {
    if (const auto called = methods_.find(name); called != methods_.end()) {
        move_data_to_parts(params, called->second.fields, parts);
    }
}

void server::check_room(const method& called) const {
    constexpr std::size_t small_call_bytes = 4096;
    const auto& config = state_.config;
    if (calls.size() >= config.max_calls * (called.type == method::kind::frees ? 2 : 1) ||
        (incoming_bytes_ > small_call_bytes && calls.bytes() >= config.max_call_bytes)) {
        throw to_call_error(errc::queue_full, std::to_string(calls.size()) + " calls of " +
                                                  std::to_string(calls.bytes()) +
                                                  " bytes are in progress; wait for some to end");
    }
}

void server::on_request(std::string_view name, const boost::json::value& params, const rpc::responder& respond) {
    if (name == "cancel") {
        calls.cancel(rpc::id_to_json(member(params, "id")));
        respond.succeed("null");
        return;
    }
    const auto called = methods_.find(name);
    if (called == methods_.end()) {
        throw rpc::call_error{rpc::codes::method_not_found, "there is no method " + quote(name.substr(0, 100))};
    }
    const auto& entry = called->second;
    check_room(entry);
    const auto reply = std::make_shared<call>(respond, calls);
    reply->enter(incoming_bytes_);
    reply->attempt([&] {
        if (entry.type == method::kind::needs_trust) {
            state_.config.client->require(privilege::administration, name);
        }
        const boost::json::object none;
        const parameters given{params.is_object() ? params.get_object() : none, entry.fields, incoming_parts_};
        if (entry.type != method::kind::takes_request) {
            rpc::check_known_fields(given.fields, given.known);
        }
        entry.perform(state_, given, *reply);
    });
}

void server::on_notification(std::string_view name, const boost::json::value& params) {
    try {
        if (params.is_object() || params.is_null()) {
            on_request(name, params, rpc::responder::silent());
        }
    } catch (const rpc::call_error&) { // NOLINT(bugprone-empty-catch): JSON-RPC forbids an answer to a notification.
    }
}

} // namespace cofferdam::serve
