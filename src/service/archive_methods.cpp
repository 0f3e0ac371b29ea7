// The methods that copy files. A client of a service sends and gets archives, and the server chooses the host paths.

#include "service/client_session.hpp"

namespace cofferdam::service {
namespace {

using serve::call;
using serve::method;
using serve::parameters;

/// A call that waits for its folders. It owns what `parameters` only refer to.
struct staged_call {
    staged_call(serve::session& base, const method& to_perform, const parameters& params, call& pending)
        : session(client_session::of(base)), local(to_perform), reply(pending), fields(params.fields, {}),
          parts(std::move_iterator{params.parts.begin()}, std::move_iterator{params.parts.end()}) {}

    /// Moves the archive that `holder` names to those that are unpacked.
    void take_archive(const boost::json::object& holder) {
        archives.push_back(parameters{holder, {}, parts}.bytes("archive"));
        if (archives.back().size() > session.config.max_input) {
            throw std::invalid_argument{"the archive is over the limit of " + std::to_string(session.config.max_input) +
                                        " bytes"};
        }
    }

    client_session& session;
    const method& local;
    call& reply;
    boost::json::object fields;
    std::vector<std::optional<std::string>> parts;
    std::vector<std::string> archives;
    std::shared_ptr<staged_copies> folders =
        std::make_shared<staged_copies>(session.runner.get_executor(), session.key->owner);
    /// Gives the call the paths of its folders.
    std::function<void(staged_call&)> add_paths;
    request::transfers copies;
};

awaitable<void> stage_and_perform(std::unique_ptr<staged_call> staged) {
    const auto is_cancelled = [&] { return staged->reply.is_cancelled(); };
    const auto purpose = staged->session.key->record.tenant + '\0' + text_of(member(staged->fields, "path"));
    co_await staged->folders->prepare(staged->session.service.staging, purpose, std::move(staged->archives),
                                      is_cancelled);
    if (is_cancelled()) {
        staged->reply.finish(asio::error::operation_aborted);
        co_return;
    }
    staged->add_paths(*staged);
    const parameters params{staged->fields, staged->local.fields, staged->parts, &staged->copies};
    staged->local.perform(staged->session, params, staged->reply);
}

void start_staged(std::unique_ptr<staged_call> staged) {
    auto& session = staged->session;
    auto& reply = staged->reply;
    answer_by(session, reply, stage_and_perform(std::move(staged)));
}

/// Each may take as much of the server's disk as the runner's `max_copy_bytes`.
constexpr std::size_t max_copies_out = 8;

void add_member(rpc::message& object, std::string_view name, decltype(rpc::message::data_member::content) content) {
    object.data.push_back({object.json.size() - 1, name, std::move(content), false});
}

/// A copy that cannot be sent must not cost the command's result.
void add_copies(rpc::message& outcome, packed_copies packed) {
    json_object errors;
    for (const auto& [number, error] : packed.errors) {
        errors.number(number, error);
    }
    outcome.json.insert(outcome.json.size() - 1, R"(,"archive_errors":)" + errors.finish());
    add_member(outcome, "archives", std::move(packed.archives));
}

awaitable<void> answer_with_archive(client_session& session, call& reply, std::shared_ptr<staged_copies> folders,
                                    rpc::message answer) {
    const auto limit = session.service.config.max_archive;
    auto packed = co_await folders->pack(1, limit);
    if (!packed.errors.empty()) {
        throw std::system_error{packed.errors.begin()->second, std::generic_category(),
                                "cannot send the copy as an archive of at most " + std::to_string(limit) + " bytes"};
    }
    add_member(answer, "data", std::move(packed.archives.begin()->second));
    reply.succeed(std::move(answer));
}

awaitable<void> answer_with_archives(client_session& session, call& reply, std::shared_ptr<staged_copies> folders,
                                     std::size_t count, rpc::message answer) {
    auto packed = co_await folders->pack(count, session.service.config.max_archive);
    add_copies(answer, std::move(packed));
    reply.succeed(std::move(answer));
}

struct command_end {
    bool has_come = false;
    notifier changes;
};

awaitable<void> pack_at_end(std::shared_ptr<command_end> end, std::shared_ptr<staged_copies> folders, std::size_t count,
                            std::size_t max_bytes, std::shared_ptr<client_session::awaited_copies> copies) {
    co_await wait_until(end->changes, [&] { return end->has_come; });
    copies->packed = co_await folders->pack(count, max_bytes);
    copies->held.set(copies->packed.bytes);
}

/// Keeps the folders until the command that `started` names has ended, and its archives until its handle is released.
void await_copies(client_session& session, const boost::json::object& started, std::shared_ptr<staged_copies> folders,
                  std::size_t count) {
    const parameters handle{started, {}};
    const auto end = std::make_shared<command_end>();
    detail::handler<result> on_end{[end](error_code, const result&) {
        end->has_come = true;
        end->changes.notify();
    }};
    auto& command = session.find_command(handle);
    if (auto* streamed = std::get_if<running_command>(&command)) {
        streamed->async_wait(std::move(on_end));
    } else {
        std::get<process>(command).async_wait(std::move(on_end));
    }
    const auto copies = std::make_shared<client_session::awaited_copies>(session.key->owner);
    copies->packing = {session.runner.get_executor(),
                       pack_at_end(end, std::move(folders), count, session.service.config.max_archive, copies)};
    session.copies[handle.required("command", read_count)] = copies;
}

awaitable<void> answer_with_awaited(call& reply, std::shared_ptr<client_session::awaited_copies> copies,
                                    rpc::message answer) {
    co_await copies->packing.join();
    add_copies(answer, copies->packed);
    reply.succeed(std::move(answer));
}

/// Returns the path in the container of each entry of `copy_in` or `copy_out`, which has no host path.
std::vector<std::string> container_paths(const boost::json::value& entries, const std::string& name,
                                         std::string_view own_key, std::string_view host_key) {
    if (!entries.is_null() && !entries.is_array()) {
        throw std::invalid_argument{name + " must be an array"};
    }
    std::vector<std::string> paths;
    for (const auto& entry : items(entries)) {
        if (!member(entry, host_key).is_null()) {
            throw names_server_path(name);
        }
        paths.push_back(read_name(member(entry, own_key), "each " + std::string{own_key} + " of " + name));
    }
    return paths;
}

void stage_request(std::unique_ptr<staged_call> staged) {
    const auto& copies_in = member(staged->fields, "copy_in");
    auto targets = container_paths(copies_in, "copy_in", "to", "from");
    auto sources = container_paths(member(staged->fields, "copy_out"), "copy_out", "from", "to");
    if (sources.size() > max_copies_out) {
        throw std::invalid_argument{"on a service, copy_out may have at most " + std::to_string(max_copies_out) +
                                    " entries"};
    }
    for (const auto& entry : items(copies_in)) {
        staged->take_archive(entry.get_object());
    }
    staged->fields.erase("copy_in");
    staged->fields.erase("copy_out");
    staged->reply.intercept([&session = staged->session, &reply = staged->reply, folders = staged->folders,
                             count = sources.size(), waits = staged->local.name == "run"](rpc::message answer) {
        if (waits) {
            answer_by(session, reply, answer_with_archives(session, reply, folders, count, std::move(answer)));
            return;
        }
        await_copies(session, parse_json(answer.json).as_object(), folders, count);
        reply.succeed(std::move(answer));
    });
    staged->add_paths = [targets = std::move(targets), sources = std::move(sources)](staged_call& self) {
        for (std::size_t i = 0; i < targets.size(); ++i) {
            self.copies.copied_in.emplace_back(self.folders->input(i), targets[i]);
        }
        for (std::size_t i = 0; i < sources.size(); ++i) {
            self.copies.copied_out.emplace_back(sources[i], self.folders->output(i));
        }
    };
    start_staged(std::move(staged));
}

void refuse_host_path(const parameters& params, const std::string& field) {
    if (params.has(field)) {
        throw names_server_path(field);
    }
}

} // namespace

method with_archive_in(method local) {
    auto remote = local;
    remote.fields.insert(remote.fields.end(), {"archive_base64", "archive_part"});
    remote.perform = [local = std::move(local)](serve::session& base, const parameters& params, call& reply) {
        refuse_host_path(params, "from");
        auto staged = std::make_unique<staged_call>(base, local, params, reply);
        staged->take_archive(staged->fields);
        staged->add_paths = [](staged_call& self) { self.fields["from"] = self.folders->input(0).native(); };
        reply.intercept([&reply, folders = staged->folders](rpc::message answer) { reply.succeed(std::move(answer)); });
        start_staged(std::move(staged));
    };
    return remote;
}

method with_archive_out(method local) {
    auto remote = local;
    remote.perform = [local = std::move(local)](serve::session& base, const parameters& params, call& reply) {
        refuse_host_path(params, "to");
        auto staged = std::make_unique<staged_call>(base, local, params, reply);
        staged->add_paths = [](staged_call& self) { self.fields["to"] = self.folders->output(0).native(); };
        reply.intercept([&session = staged->session, &reply, folders = staged->folders](rpc::message answer) {
            answer_by(session, reply, answer_with_archive(session, reply, folders, std::move(answer)));
        });
        start_staged(std::move(staged));
    };
    return remote;
}

method with_request_archives(method local) {
    auto remote = local;
    remote.perform = [local = std::move(local)](serve::session& base, const parameters& params, call& reply) {
        if (params.has("copy_in") || params.has("copy_out")) {
            stage_request(std::make_unique<staged_call>(base, local, params, reply));
        } else {
            local.perform(base, params, reply);
        }
    };
    return remote;
}

method with_awaited_archives(method local) {
    local.perform = [inner = local.perform](serve::session& base, const parameters& params, call& reply) {
        auto& session = client_session::of(base);
        const auto handle = params.required("command", read_count);
        const auto found = session.copies.find(handle);
        const auto copies = found != session.copies.end() ? found->second : nullptr;
        reply.intercept([&session, &reply, handle, copies](rpc::message answer) {
            if (!session.is_released(handle)) {
                session.ended_commands.insert(handle);
            }
            copies ? answer_by(session, reply, answer_with_awaited(reply, copies, std::move(answer)))
                   : reply.succeed(std::move(answer));
        });
        inner(base, params, reply);
    };
    return local;
}

} // namespace cofferdam::service
