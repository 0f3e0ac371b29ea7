#include "tool/tool_backend.hpp"

#include "runner/run.hpp"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam::tools {
namespace {

using namespace std::chrono_literals;
using cofferdam::detail::impl_access;
using cofferdam::detail::run;

constexpr auto with_error = asio::as_tuple(asio::use_awaitable);

/// A tenant who has been away for longer than this is not told that its sandbox was closed.
constexpr auto longest_memory = 24h;

request::settings without_command(request model) {
    auto values = std::move(model).values();
    values.argv.clear();
    values.script = "";
    return values;
}

/// The public operations would drop the result, which has the approval's id and the sync.
auto async_file_job(std::shared_ptr<run> one) {
    auto token = with_error;
    return asio::async_initiate<decltype(token), void(error_code, file_report)>(
        [](auto done, const std::shared_ptr<run>& job) { begin_file_job(job, std::move(done)); }, token,
        std::move(one));
}

} // namespace

tool_backend::tool_backend(runner& through, request like, const options& given)
    : model(without_command(std::move(like))), chosen(given), runner_(through) {
    if (chosen.budget < 512 || chosen.budget > (1UL << 30U)) {
        throw std::invalid_argument{"the budget for a tool's output must be from 512 bytes to 1 GiB"};
    }
}

const cofferdam::options& tool_backend::limits() const {
    return impl_access::of(runner_)->settings;
}

request::settings tool_backend::begin_request(std::string tool_name, context call) const {
    // In a sandbox the rest is inherited. A `cwd` of its own would move the shell back at each call.
    auto asked = chosen.persistent_shell ? request::settings{} : model;
    asked.tool = std::move(tool_name);
    for (const auto& [given, field] : {std::pair{&call.tenant, &request::settings::tenant},
                                       {&call.intent, &request::settings::intent},
                                       {&call.workflow_state, &request::settings::workflow_state},
                                       {&call.approval_token, &request::settings::approval_token}}) {
        asked.*field = given->empty() ? model.*field : *given;
    }
    return asked;
}

std::shared_ptr<sandbox> tool_backend::sandbox_of(const std::string& tenant) {
    const std::lock_guard lock{mutex_};
    const auto now = clock::now();
    if (now >= next_sweep_) {
        next_sweep_ = now + 1h;
        std::erase_if(sandboxes_, [&](const auto& entry) {
            const auto away = std::chrono::floor<std::chrono::milliseconds>(now - entry.second.last_used);
            return away - longest_memory > chosen.sandbox.idle_timeout;
        });
    }
    auto& [place, last_used] = sandboxes_[tenant];
    if (!place) {
        place = std::make_shared<sandbox>(runner_.make_sandbox(request{model}.tenant(tenant), chosen.sandbox));
    }
    last_used = now;
    return place;
}

void tool_backend::forget(const std::string& tenant, const std::shared_ptr<sandbox>& ended) {
    const std::lock_guard lock{mutex_};
    if (const auto found = sandboxes_.find(tenant); found != sandboxes_.end() && found->second.place == ended) {
        sandboxes_.erase(found);
    }
}

awaitable<tool_backend::outcome> tool_backend::perform(request::settings asked, work kind) {
    co_await asio::this_coro::throw_if_cancelled(false);
    const auto tenant = asked.tenant;
    const auto place = chosen.persistent_shell ? sandbox_of(tenant) : nullptr;
    request whole{std::move(asked)};
    if (place) {
        // Work on files waits its turn there too: a model that sends several calls at once means them in order.
        whole.shell("main");
    }
    outcome done;
    if (kind != work::command) {
        const auto one = std::make_shared<run>(impl_access::of(runner_), place ? impl_access::of(*place) : nullptr,
                                               std::move(whole), run::manner::on_files);
        std::tie(done.error, done.files) = co_await async_file_job(one);
        done.run = std::move(one->outcome());
    } else if (place) {
        std::tie(done.error, done.run) = co_await place->async_run(std::move(whole), with_error);
    } else {
        std::tie(done.error, done.run) = co_await runner_.async_run(std::move(whole), with_error);
    }

    if (done.error == errc::sandbox_lost || done.error == errc::sandbox_closed) {
        forget(tenant, place);
        done.run.error += ". The next call gets a new sandbox";
    } else if (place && model.stored && kind != work::look_at_files && done.run.sandboxed) {
        auto [error, report] = co_await place->async_sync(with_error);
        if (error == errc::sync_failed && !done.error) {
            done.error = error;
            done.run.error = report.error;
        }
        done.run.sync = std::move(report);
    }
    co_return done;
}

tool bash_execute(runner& through, request model, const options& chosen) {
    return make_bash_execute(std::make_shared<tool_backend>(through, std::move(model), chosen));
}

std::vector<tool> standard(runner& through, request model, const options& chosen) {
    const auto where = std::make_shared<tool_backend>(through, std::move(model), chosen);
    auto all = make_file_tools(where);
    all.insert(all.begin(), make_bash_execute(where));
    return all;
}

} // namespace cofferdam::tools
