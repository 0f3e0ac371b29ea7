#include "serve/call.hpp"

#include "serve/principal.hpp"

#include <boost/asio/error.hpp>

namespace cofferdam::serve {

rpc::call_error to_call_error(error_code error, const std::string& cause, const std::string& approval_id) {
    rpc::call_error answer{error == errc::invalid_request ? rpc::codes::invalid_params : rpc::codes::server_error,
                           cause.empty() ? error.message() : cause};
    if (error.category() == error_category()) {
        answer.data["error_code"] = to_string(static_cast<errc>(error.value()));
    } else if (error == boost::asio::error::operation_aborted) {
        answer.data["error_code"] = "cancelled";
    } else {
        answer.data["errno"] = error.value();
    }
    if (!approval_id.empty()) {
        answer.data["approval_id"] = approval_id;
    }
    return answer;
}

std::string object_with(std::string_view name, std::string_view json) {
    json_object fields;
    fields.raw(name, json);
    return fields.finish();
}

rpc::message with_data(json_object fields, std::string bytes) {
    std::vector<rpc::message::data_member> data;
    data.push_back({fields.size(), "data", std::move(bytes), false});
    return {fields.finish(), std::move(data)};
}

void call::enter(std::size_t bytes) {
    entry_ = calls_.add(respond_.id() != rpc::null_id ? respond_.id() : "", bytes, [self = shared_from_this()] {
        self->is_cancelled_ = true;
        self->cancellation_.emit(boost::asio::cancellation_type::terminal);
    });
}

void call::attempt(const std::function<void()>& action) const {
    try {
        action();
    } catch (const forbidden& thrown) {
        fail({rpc::codes::server_error, thrown.what(), {{"error_code", "forbidden"}}});
    } catch (const std::invalid_argument& thrown) {
        fail(to_call_error(errc::invalid_request, thrown.what()));
    } catch (const rpc::call_error& error) {
        fail(error);
    } catch (const std::bad_alloc&) {
        fail(rpc::out_of_memory_error());
    }
}

void call::succeed(rpc::message result) const {
    if (interceptor_) {
        std::exchange(interceptor_, nullptr)(std::move(result));
        return;
    }
    respond_.succeed(std::move(result));
    calls_.remove(entry_);
}

void call::fail(const rpc::call_error& error) const {
    const auto dropped = std::exchange(interceptor_, nullptr);
    respond_.fail(error);
    calls_.remove(entry_);
}

void call::finish(error_code error) const {
    error ? fail(to_call_error(error)) : succeed();
}

} // namespace cofferdam::serve
