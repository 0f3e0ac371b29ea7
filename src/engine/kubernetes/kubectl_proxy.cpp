#include "engine/kubernetes/kubectl_proxy.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "engine/kubernetes/kubectl.hpp"
#include "posix/files.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <csignal>
#include <cstdlib>

namespace cofferdam {
namespace {

/// Runs a command until the shell's stdin ends, which it does when the host process dies. `kubectl proxy` would not
/// notice that, and the kernel's signal for a parent's death comes when the starting thread ends, which is too early.
/// The first argument is the socket's folder, which is still there if the host has died during the start.
constexpr const char* proxy_supervisor = R"(folder=$1; shift
"$@" &
trap '' TERM
exec >/dev/null 2>&1
read -r _
kill -s TERM 0; kill -s CONT 0
wait
[ ! -d "$folder" ] || rm -rf "$folder")";

/// The proxy passes only what the engine asks for. By default it would pass every path but those of attach and exec.
constexpr const char* accepted_proxy_paths = "^/version$,"
                                             "^/api/v1/namespaces/[^/]+/pods(/[^/]+(/attach)?)?$,"
                                             "^/apis/networking[.]k8s[.]io/v1/namespaces/[^/]+/networkpolicies";

/// Creates a folder that only this user can enter. Its path is short enough for the address of a socket.
std::string make_proxy_folder() {
    const char* variable = std::getenv("TMPDIR");
    const std::string_view parent = variable != nullptr ? variable : "";
    auto folder = std::string{parent.starts_with('/') && parent.size() <= 64 ? parent : "/tmp"};
    folder += "/cofferdam-kubectl-XXXXXX";
    if (::mkdtemp(folder.data()) == nullptr) {
        // This is no `std::system_error`, whose code a probe would take for that of a missing engine.
        throw std::runtime_error{"cannot create " + quote(folder) + ": " + std::generic_category().message(errno)};
    }
    return folder;
}

} // namespace

awaitable<std::shared_ptr<kubectl_proxy>> kubectl_proxy::start(kubernetes_options cluster, clock::time_point deadline) {
    const auto strand = co_await asio::this_coro::executor;
    const auto folder = make_proxy_folder();
    const auto socket_path = folder + "/socket";
    const scope_exit remove_folder{[&] {
        ::unlink(socket_path.c_str());
        ::rmdir(folder.c_str());
    }};
    auto command = kubectl_command(cluster, {"proxy", "--unix-socket=" + socket_path, "--append-server-path",
                                             std::string{"--accept-paths="} + accepted_proxy_paths, "--reject-paths=^$",
                                             "--keepalive=15s"});
    command.argv.insert(command.argv.begin(), {"/bin/sh", "-c", proxy_supervisor, "sh", folder});
    const auto proxy = std::make_shared<kubectl_proxy>(strand, command);
    auto& process = proxy->process_;

    // It prints the socket's path once it listens.
    const watchdog timeout{strand, deadline, [&process] {
                               error_code ignored;
                               process.output().close(ignored);
                           }};
    std::string printed;
    error_code error;
    co_await asio::async_read_until(process.output(), asio::dynamic_buffer(printed, 64UL << 10U), socket_path + '\n',
                                    asio::redirect_error(asio::use_awaitable, error));
    if (timeout.fired()) {
        throw no_answer_in_time{name};
    }
    if (error) {
        const auto errors = one_line(process.take_errors());
        throw std::runtime_error{errors.empty() ? std::string{name} + " ended at once" : errors};
    }
    proxy->socket_file_ = open_file(socket_path, O_PATH);
    co_return proxy;
}

kubectl_proxy::~kubectl_proxy() {
    // Closing the shell's stdin is not enough if the shell was killed, or if a fork of the host has a copy of the pipe.
    process_.signal(SIGTERM);
}

awaitable<void> kubectl_proxy::connect(unix_socket& socket, clock::time_point deadline) {
    // The proxy logs each failed request, and would block on a full pipe. Its answers have the same text.
    process_.take_errors();
    return connect_unix_socket(socket, "/proc/self/fd/" + std::to_string(socket_file_.get()), name, deadline);
}

} // namespace cofferdam
