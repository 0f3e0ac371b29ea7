#include "engine/oci/helper.hpp"

#include "base/background.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "filetree/node_stream.hpp"

#include <sys/socket.h>

namespace cofferdam::oci {

helper_channel::helper_channel() {
    std::array<int, 2> fds{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds.data()) != 0) {
        throw std::system_error{errno, std::generic_category(), "socketpair"};
    }
    ours = descriptor{fds[0]};
    theirs = descriptor{fds[1]};
}

program helper::command(const std::string& verb, const std::string& folder) const {
    program call;
    call.argv = {images_.helper_path(), verb, images_.store().path(), ids_, folder};
    // A runtime would act on others, such as NOTIFY_SOCKET and LISTEN_FDS.
    call.environment.emplace();
    for (const char* name : {"PATH", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"}) {
        if (const char* value = std::getenv(name)) {
            call.environment->push_back(name + ('=' + std::string{value}));
        }
    }
    return call;
}

awaitable<std::string> helper::release(std::string folder) const {
    try {
        const auto call = command("release", folder);
        co_await run_program(call, after(release_timeout_));
    } catch (const std::exception& thrown) {
        co_return thrown.what();
    }
    co_return std::string{};
}

awaitable<void> helper::release_all(std::vector<std::string> folders) const {
    for (const auto& folder : folders) {
        co_await release(folder);
    }
}

awaitable<void> helper::with_work_folder(std::function<awaitable<void>(const layer_store::work_folder&)> work) const {
    std::optional<layer_store::work_folder> folder;
    const std::function<void()> make = [&] { folder = images_.store().use_work_folder("image-" + random_name()); };
    co_await offload(make);
    std::exception_ptr thrown;
    try {
        co_await work(*folder);
    } catch (...) {
        thrown = std::current_exception();
    }
    if (folder->exists()) {
        co_await release(folder->name());
    }
    if (thrown) {
        std::rethrow_exception(thrown);
    }
}

awaitable<void> helper::unpack_layer(const layer_store::work_folder& holder, std::string id,
                                     std::function<void(filetree::node_sink&)> produce) const {
    helper_channel channel;
    auto call = command("unpack", holder.name());
    call.argv.push_back(id);
    call.channel = channel.theirs.get();
    const auto strand = co_await asio::this_coro::executor;
    child_process process{strand, call};
    channel.theirs.close();
    // The background threads block SIGPIPE.
    const std::function<void()> send = [&] {
        const scope_exit hang_up{[&] { ::shutdown(channel.ours.get(), SHUT_RDWR); }};
        filetree::node_encoder encoder{channel.ours.get()};
        encoder.begin_tree("");
        produce(encoder);
        encoder.finish();
    };
    std::exception_ptr thrown;
    try {
        co_await offload(send, effort::bulk);
    } catch (const std::system_error& error) {
        // If the helper has stopped reading, it knows why.
        const bool is_hung_up = error.code() == std::errc::broken_pipe || error.code() == std::errc::connection_reset;
        thrown = is_hung_up ? nullptr : std::current_exception();
    } catch (...) {
        thrown = std::current_exception();
    }
    const auto exit = co_await process.finish(after(release_timeout_), false);
    if (thrown) {
        std::rethrow_exception(thrown);
    }
    if (!exit.succeeded) {
        throw std::runtime_error{exit.errors.empty() ? "the helper was killed" : one_line(exit.errors)};
    }
    // After a power cut, another import would find the layer by its id, and trust it.
    const std::function<void()> add = [&] {
        holder.flush();
        images_.store().add_layer(holder, id);
    };
    co_await offload(add, effort::bulk);
}

} // namespace cofferdam::oci
