#include "service/client_session.hpp"

#include "base/text.hpp"
#include "base/with_error.hpp"

namespace cofferdam::service {
namespace {

serve::configuration configuration_for(const state& shared, const std::shared_ptr<grant>& key) {
    auto config = shared.config.session;
    config.options = key->defaults;
    config.client = key;
    return config;
}

awaitable<void> answer_or_fail(std::shared_ptr<serve::call> reply, awaitable<void> work) {
    std::exception_ptr thrown;
    try {
        co_await std::move(work);
        co_return;
    } catch (const std::system_error& fault) {
        const bool has_paths = contains(fault.what(), staging_area::folder_prefix);
        reply->fail(serve::to_call_error({fault.code().value(), boost::system::generic_category()},
                                         has_paths ? "cannot copy: " + fault.code().message() : fault.what()));
        co_return;
    } catch (const failure& fault) {
        reply->fail(serve::to_call_error(fault.code(), fault.what()));
        co_return;
    } catch (...) {
        thrown = std::current_exception();
    }
    reply->attempt([&] { std::rethrow_exception(thrown); });
}

} // namespace

void answer_by(client_session& session, serve::call& reply, awaitable<void> work) {
    const auto self = reply.shared_from_this();
    spawn(session.runner.get_executor(), answer_or_fail(self, std::move(work)),
          [self](const failure& fault) { self->fail(serve::to_call_error(fault.code(), fault.what())); });
}

client_session::client_session(state& shared, std::shared_ptr<grant> caller, std::string caller_secret)
    : session(shared.runner, configuration_for(shared, caller)), service(shared), key(std::move(caller)),
      secret(std::move(caller_secret)) {}

std::pair<std::uint64_t, std::string> client_session::adopt(sandbox opened) {
    const auto& box = service.sandboxes.add(std::move(opened), key).box;
    const auto handle = keep(box.with_approval({}));
    std::erase_if(opened_, [this](std::uint64_t earlier) { return is_released(earlier); });
    opened_.insert(handle);
    return {handle, service.sandboxes.id_of(box)};
}

sandbox_registry::entry* client_session::entry_of(const sandbox& box) {
    return service.sandboxes.find(service.sandboxes.id_of(box), *key);
}

bool client_session::owns(std::uint64_t handle) {
    if (!opened_.contains(handle) || is_released(handle)) {
        return false;
    }
    const auto* open = entry_of(std::get<sandbox>(objects_.at(handle)));
    return open == nullptr || !open->is_detached;
}

bool client_session::has_live_handles() {
    return std::ranges::any_of(objects_, [this](const auto& entry) {
        const auto* box = std::get_if<sandbox>(&entry.second);
        return box != nullptr
                   ? entry_of(*box) != nullptr
                   : std::holds_alternative<running_command>(entry.second) && !ended_commands.contains(entry.first);
    });
}

void client_session::release(std::uint64_t handle) {
    copies.erase(handle);
    ended_commands.erase(handle);
    owns(handle) ? session::release(handle) : forget(handle);
}

awaitable<error_code> client_session::end_own_work() {
    std::vector<sandbox> closing;
    std::vector<std::uint64_t> cancelled;
    for (auto& [handle, kept] : objects_) {
        if (auto* command = std::get_if<running_command>(&kept)) {
            command->cancel();
            cancelled.push_back(handle);
        } else if (owns(handle)) {
            closing.push_back(std::get<sandbox>(kept).with_approval({}));
            closing.back().async_close(detail::handler<sync_report>{[](error_code, const sync_report&) {}});
        }
    }
    for (const auto handle : cancelled) {
        if (!is_released(handle)) {
            co_await std::get<running_command>(objects_.at(handle)).async_wait(with_error);
        }
    }
    error_code first_error;
    for (auto& box : closing) {
        const auto [error, report] = co_await box.async_close(with_error);
        if (error) {
            config.warn("closing a sandbox of " + quote(key->record.tenant) + ": " + report.error);
            first_error = first_error ? first_error : error;
        }
    }
    co_return first_error;
}

} // namespace cofferdam::service
