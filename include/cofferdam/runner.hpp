#pragma once

#include <cofferdam/detail/initiation.hpp>
#include <cofferdam/engine_info.hpp>
#include <cofferdam/error.hpp>
#include <cofferdam/images.hpp>
#include <cofferdam/options.hpp>
#include <cofferdam/policy.hpp>
#include <cofferdam/request.hpp>
#include <cofferdam/result.hpp>
#include <cofferdam/running_command.hpp>
#include <cofferdam/sandbox.hpp>
#include <cofferdam/stats.hpp>

#include <memory>
#include <string>

namespace cofferdam {

/// Selects whether `runner::async_probe` may answer from its cache.
enum class probe_mode {
    cached,  ///< The cached answer is used, if there is one.
    refresh, ///< The cached answer is discarded, and the engine is asked again.
};

/// Selects what `runner::async_shutdown` does with the runs in progress.
enum class shutdown_mode {
    drain,  ///< Submitted runs finish, including queued ones. Each sandbox closes after its last command.
    cancel, ///< Submitted runs are cancelled, and sandboxes close at once.
};

/// Holds the outcome of `runner::async_prewarm` or `runner::async_sweep`.
struct container_report {
    std::size_t containers = 0; ///< How many containers are ready after a prewarm, or were removed by a sweep.
    std::string error;          ///< The cause of the operation's error code.
};

/// Selects whether the containers on a network from `runner::async_create_network` reach each other.
enum class network_peers {
    isolated,  ///< They reach only the host.
    connected, ///< Each reaches every port of every other, whatever their tenants.
};

/// Holds the outcome of `runner::async_create_network`.
struct network_report {
    /// The host's address on the network, which commands know as `host.docker.internal`. It is empty if the network
    /// existed already, and has no gateway.
    std::string gateway;
    std::string error; ///< The cause of the operation's error code.
};

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
class runner_impl;
void run_command(const std::shared_ptr<runner_impl>& impl, request req, handler<result> done);
void start_command(const std::shared_ptr<runner_impl>& impl, request req, handler<running_command> done);
void open_sandbox(const std::shared_ptr<runner_impl>& impl, request template_request, sandbox_options limits,
                  handler<sandbox> done);
void probe(const std::shared_ptr<runner_impl>& impl, probe_mode mode, handler<engine_info> done);
void prewarm(const std::shared_ptr<runner_impl>& impl, request template_request, std::size_t count,
             handler<container_report> done);
void sweep(const std::shared_ptr<runner_impl>& impl, handler<container_report> done);
void create_network(const std::shared_ptr<runner_impl>& impl, std::string name, network_peers peers,
                    handler<network_report> done);
void build_image(const std::shared_ptr<runner_impl>& impl, std::string name, std::string base,
                 handler<image_report> done);
void pull_image(const std::shared_ptr<runner_impl>& impl, std::string name, handler<image_report> done);
void import_image(const std::shared_ptr<runner_impl>& impl, image_source source, handler<image_report> done);
void remove_image(const std::shared_ptr<runner_impl>& impl, std::string name, handler<image_report> done);
void remove_snapshots(const std::shared_ptr<runner_impl>& impl, snapshot_filter filter, handler<snapshot_report> done);
void shut_down(const std::shared_ptr<runner_impl>& impl, shutdown_mode mode, handler<> done);
void shut_down_within(const std::shared_ptr<runner_impl>& impl, std::chrono::milliseconds time_limit, handler<> done);
} // namespace detail

/// Runs untrusted commands in containers.
///
/// Every operation completes exactly once, on the handler's executor, and never inside the initiating call. The default
/// completion token is `asio::deferred`, so an operation can be awaited directly. An idle runner gives its executor no
/// work, so `io_context::run` returns when the last run has ended.
///
/// Lifetimes: destroy the runner before its execution context. A moved-from runner can only be assigned to or
/// destroyed.
/// Thread safety: any member function except assignment may be called from any thread, and any number of threads may
/// run the execution context.
class runner {
public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs a runner, without contacting the engine. `gate` is the policy that decides which requests may run;
    /// `policy::allow_all()` allows them all.
    ///
    /// Throws `std::invalid_argument` if `gate` is null or the options are not valid, and `boost::system::system_error`
    /// if the process cannot get another thread or file descriptor.
    runner(executor_type io, std::shared_ptr<policy::gate> gate, options settings = {});

    /// Takes over the runs and containers of `other`.
    runner(runner&& other) noexcept = default;

    /// Shuts this runner down as the destructor does, and takes over the runs and containers of `other`.
    runner& operator=(runner&& other) noexcept;

    /// Cancels the runs in progress and starts removing the containers, without waiting. The handlers of pending
    /// operations are still called.
    ~runner();

    /// Returns the executor that was passed to the constructor.
    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Runs one command to completion. The result arrives only after all the command's processes have ended.
    ///
    /// Handler signature: `void(error_code, result)`.
    /// Errors: any `errc`, `operation_aborted`, or a system error if a file cannot be put into the container. The
    /// result then holds the cause and the output so far. A failing command or a refused request is not an error.
    /// Cancellation: all types are supported until the command is sent to its container. After that, `terminal` and
    /// `partial` stop the command in the same way as a timeout.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_run(request req, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, result)>(initiate<detail::run_command>(), token,
                                                                            std::move(req));
    }

    /// Starts a command, and provides a handle for streaming its input and output.
    ///
    /// Unless the request has an `input`, stdin stays open until `running_command::close_input`.
    ///
    /// Handler signature: `void(error_code, running_command)`. The handler is called once the command is running, or
    /// once the run has ended without starting it.
    /// Errors and cancellation: the same as for `async_run`. The handle is usable in every case, and its `async_wait`
    /// reports the cause of an error or a refusal.
    template <boost::asio::completion_token_for<void(error_code, running_command)> Token = boost::asio::deferred_t>
    auto async_start(request req, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, running_command)>(initiate<detail::start_command>(),
                                                                                     token, std::move(req));
    }

    /// Opens a sandbox, which is a container that stays alive for many commands.
    ///
    /// The settings of `template_request` configure the sandbox. Its command and input are not used. Until
    /// it is closed, the sandbox counts as one admitted run and holds the lock on its stored workspace. The policy is
    /// asked through `policy::gate::decide_action`. A sandbox never runs on the host, even with
    /// `options::allow_unsandboxed`.
    ///
    /// Handler signature: `void(error_code, sandbox)`.
    /// Errors: `errc::refused`, and those of starting a run. `sandbox::error` describes the cause.
    /// Cancellation: all types are supported.
    template <boost::asio::completion_token_for<void(error_code, sandbox)> Token = boost::asio::deferred_t>
    auto async_open(request template_request, sandbox_options limits = {}, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, sandbox)>(initiate<detail::open_sandbox>(), token,
                                                                             std::move(template_request), limits);
    }

    /// As above, with the default for the optional argument.
    template <detail::token_in_place_of<sandbox_options, void(error_code, sandbox)> Token>
    auto async_open(request template_request, Token&& token) {
        return async_open(std::move(template_request), sandbox_options{}, std::forward<Token>(token));
    }

    /// Returns a sandbox that opens on the first operation that the policy allows.
    ///
    /// The arguments are the same as for `async_open`. If opening fails, the next operation tries again.
    [[nodiscard]] sandbox make_sandbox(request template_request, const sandbox_options& limits = {});

    /// Checks that the engine answers, and reports which limits it can enforce.
    ///
    /// The first run does this automatically. A successful answer is cached until a container fails to start, and a
    /// failure is cached for two seconds.
    ///
    /// Handler signature: `void(error_code, engine_info)`.
    /// Errors: `errc::engine_unavailable`.
    /// Cancellation: all types are supported.
    template <boost::asio::completion_token_for<void(error_code, engine_info)> Token = boost::asio::deferred_t>
    auto async_probe(probe_mode mode = probe_mode::cached, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, engine_info)>(initiate<detail::probe>(), token,
                                                                                 mode);
    }

    /// As above, with the default for the optional argument.
    template <detail::token_in_place_of<probe_mode, void(error_code, engine_info)> Token>
    auto async_probe(Token&& token) {
        return async_probe(probe_mode::cached, std::forward<Token>(token));
    }

    /// Makes the pool keep `count` containers ready from now on, for requests with the settings of `template_request`.
    ///
    /// Under `clean` and `reuse`, Python has containers of its own. They are the ones kept if `template_request` is a
    /// Python request or has a `preload`. A lower count takes an earlier prewarm back, and removes the idle containers
    /// that are no longer wanted.
    ///
    /// Handler signature: `void(error_code, container_report)`. The handler is called once the containers are ready, or
    /// as many of them as the pool has room for.
    /// Errors: the same as for starting a run.
    /// Cancellation: all types end the wait. The setting stays in effect.
    template <boost::asio::completion_token_for<void(error_code, container_report)> Token = boost::asio::deferred_t>
    auto async_prewarm(request template_request, std::size_t count, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, container_report)>(
            initiate<detail::prewarm>(), token, std::move(template_request), count);
    }

    /// Removes the containers that dead processes left on the engine, and their sockets.
    ///
    /// The runner does this once automatically, concurrently with its first run.
    ///
    /// Handler signature: `void(error_code, container_report)`.
    /// Errors: `errc::engine_unavailable`, or `errc::stop_unconfirmed` if a container could not be removed.
    /// Cancellation: all types are supported, and take effect between removals.
    template <boost::asio::completion_token_for<void(error_code, container_report)> Token = boost::asio::deferred_t>
    auto async_sweep(Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, container_report)>(initiate<detail::sweep>(), token);
    }

    /// Creates an internal Docker network for `request::network`, unless a network called `name` already exists.
    ///
    /// Its containers reach the host, and with `network_peers::connected` each other. It remains until you run `docker
    /// network rm`.
    ///
    /// Handler signature: `void(error_code, network_report)`.
    /// Errors: `errc::engine_unavailable`, or `errc::invalid_request`, which includes an existing network that is not
    /// internal, or that differs in `peers`.
    /// Cancellation: all types are supported until the request is sent to the engine.
    template <boost::asio::completion_token_for<void(error_code, network_report)> Token = boost::asio::deferred_t>
    auto async_create_network(std::string name, network_peers peers, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, network_report)>(initiate<detail::create_network>(),
                                                                                    token, std::move(name), peers);
    }

    /// Calls `async_create_network` with `network_peers::isolated`.
    template <boost::asio::completion_token_for<void(error_code, network_report)> Token = boost::asio::deferred_t>
    auto async_create_network(std::string name, Token&& token = {}) {
        return async_create_network(std::move(name), network_peers::isolated, std::forward<Token>(token));
    }

    /// Builds the sandbox image and tags it as `name`, as `cofferdam image build` does.
    ///
    /// The image is built on `base`, or on the default base image if that is empty. The build needs bash and
    /// `options::docker_program`, and may take minutes.
    ///
    /// Handler signature: `void(error_code, image_report)`.
    /// Errors: `errc::build_failed`, `errc::engine_unavailable`, `errc::shut_down`, or `errc::invalid_request` if a
    /// name is not valid or the engine is not one of the Docker kinds.
    /// Cancellation: all types are supported. Layers that are already built stay in the engine's cache.
    template <boost::asio::completion_token_for<void(error_code, image_report)> Token = boost::asio::deferred_t>
    auto async_build_image(std::string name = std::string{default_image}, std::string base = {}, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, image_report)>(
            initiate<detail::build_image>(), token, std::move(name), std::move(base));
    }

    /// As above, with the default for the optional argument.
    template <detail::token_in_place_of<std::string, void(error_code, image_report)> Token>
    auto async_build_image(std::string name, Token&& token) {
        return async_build_image(std::move(name), std::string{}, std::forward<Token>(token));
    }

    /// As above, with the default for the optional argument.
    template <detail::token_in_place_of<std::string, void(error_code, image_report)> Token>
    auto async_build_image(Token&& token) {
        return async_build_image(std::string{default_image}, std::string{}, std::forward<Token>(token));
    }

    /// Pulls the image `name` from its registry, as `cofferdam image pull` does, whatever `options::pull` says.
    ///
    /// The pull needs `options::docker_program`, or skopeo on `engine_kind::oci`, whose credentials it uses. If the
    /// runner is already pulling the image, this waits for that pull. Later runs get the new image, and sandboxes that
    /// are open keep theirs.
    ///
    /// Handler signature: `void(error_code, image_report)`.
    /// Errors: `errc::pull_failed`, `errc::refused`, `errc::engine_unavailable`, `errc::shut_down`, or
    /// `errc::invalid_request` if the name is not valid or the engine is Kubernetes or the host.
    /// Cancellation: all types are supported. The pull stops unless something else waits for it.
    template <boost::asio::completion_token_for<void(error_code, image_report)> Token = boost::asio::deferred_t>
    auto async_pull_image(std::string name, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, image_report)>(initiate<detail::pull_image>(), token,
                                                                                  std::move(name));
    }

    /// Brings an image into the store of `engine_kind::oci`, as `cofferdam image import` does.
    ///
    /// Later runs get the new image, and sandboxes that are open keep theirs. An image that loses its last name is
    /// freed.
    ///
    /// Handler signature: `void(error_code, image_report)`. The operation sets `id` and `log`.
    /// Errors: `errc::import_failed`, `errc::engine_unavailable`, `errc::shut_down`, or `errc::invalid_request` if the
    /// name is not valid or the engine is another.
    /// Cancellation: all types are supported.
    template <boost::asio::completion_token_for<void(error_code, image_report)> Token = boost::asio::deferred_t>
    auto async_import_image(image_source source, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, image_report)>(initiate<detail::import_image>(),
                                                                                  token, std::move(source));
    }

    /// Removes a name from the store of `engine_kind::oci`, and its image if that has no other name.
    ///
    /// Sandboxes that are open keep the image's layers until they close.
    ///
    /// Handler signature: `void(error_code, image_report)`.
    /// Errors: `errc::image_missing`, `errc::engine_unavailable`, or `errc::invalid_request` if the name is not valid
    /// or the engine is another. Cancellation: all types are supported until the name is removed.
    template <boost::asio::completion_token_for<void(error_code, image_report)> Token = boost::asio::deferred_t>
    auto async_remove_image(std::string name, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, image_report)>(initiate<detail::remove_image>(),
                                                                                  token, std::move(name));
    }

    /// Removes the images that `sandbox::async_snapshot` made and that `filter` selects, whichever process made them.
    ///
    /// A snapshot stays while a container uses it, while the engine keeps it for an image that is based on it, and
    /// while it has a name that it was not saved under. An engine that cannot save snapshots has none to remove.
    ///
    /// Handler signature: `void(error_code, snapshot_report)`.
    /// Errors: `errc::snapshot_failed` if a snapshot could not be removed, `errc::engine_unavailable`, or
    /// `errc::invalid_request` if the filter is not valid.
    /// Cancellation: all types are supported, and take effect between removals.
    template <boost::asio::completion_token_for<void(error_code, snapshot_report)> Token = boost::asio::deferred_t>
    auto async_remove_snapshots(snapshot_filter filter = {}, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, snapshot_report)>(
            initiate<detail::remove_snapshots>(), token, std::move(filter));
    }

    /// As above, with the default for the optional argument.
    template <detail::token_in_place_of<snapshot_filter, void(error_code, snapshot_report)> Token>
    auto async_remove_snapshots(Token&& token) {
        return async_remove_snapshots(snapshot_filter{}, std::forward<Token>(token));
    }

    /// Shuts the runner down and removes every container. Later runs fail with `errc::shut_down`.
    ///
    /// A call with `shutdown_mode::cancel` may follow one with `shutdown_mode::drain`.
    ///
    /// Handler signature: `void(error_code)`. The handler is called once every run has ended and every container is
    /// gone.
    /// Errors: `errc::stop_unconfirmed` if the engine did not confirm a removal, or `errc::sync_failed` if the shutdown
    /// closed a sandbox whose workspace could not be synced.
    /// Cancellation: all types end the wait. The shutdown continues.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_shutdown(shutdown_mode mode = shutdown_mode::drain, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::shut_down>(), token, mode);
    }

    /// As above, with `shutdown_mode::drain`.
    template <detail::token_in_place_of<shutdown_mode, void(error_code)> Token>
    auto async_shutdown(Token&& token) {
        return async_shutdown(shutdown_mode::drain, std::forward<Token>(token));
    }

    /// Shuts the runner down gracefully, and cancels what is left after `time_limit`.
    ///
    /// Submitted runs finish, and new runs and sandboxes fail with `errc::shut_down`. A sandbox that is open takes
    /// further operations until its owner closes it. A run that is cancelled at the time limit says so in
    /// `result::error`. The handler, errors and cancellation are those of `async_shutdown`, which may follow this call.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_shutdown_within(std::chrono::milliseconds time_limit, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::shut_down_within>(), token,
                                                                    time_limit);
    }

    /// Has the runner ask its scheduler for runs again. Call it after a change that the runner cannot know of, such as
    /// a quota that was raised.
    void wake_scheduler();

    /// Returns a snapshot of the runner's statistics.
    [[nodiscard]] cofferdam::stats stats() const;

private:
    friend struct detail::impl_access;

    explicit runner(std::shared_ptr<detail::runner_impl> impl);

    template <auto Start>
    [[nodiscard]] detail::initiation<detail::runner_impl, Start> initiate() const {
        return {state_, executor_};
    }

    executor_type executor_;
    std::shared_ptr<detail::runner_impl> state_;
};

} // namespace cofferdam
