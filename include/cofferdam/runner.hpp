#pragma once

#include <cofferdam/detail/initiation.hpp>
#include <cofferdam/engine_info.hpp>
#include <cofferdam/error.hpp>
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

enum class probe_mode { cached, refresh };

enum class shutdown_mode {
    drain,  ///< Let the runs already started, queued ones too, finish. Each sandbox closes after its last command.
    cancel, ///< Cancel them.
};

/// What `runner::async_prewarm` or `runner::async_sweep` achieved.
struct container_report {
    std::size_t containers = 0; ///< How many are ready, or were removed.
    std::string error;          ///< The cause of an error code.
};

struct network_report {
    std::string gateway; ///< The host's address on the network, which commands know as `host.docker.internal`.
    std::string error;   ///< The cause of an error code.
};

struct image_report {
    std::string log;   ///< The last MiB of what the build printed.
    std::string error; ///< The cause of an error code.
};

namespace detail {
class core;
void run_command(const std::shared_ptr<core>& state, request asked, handler<result> done);
void start_command(const std::shared_ptr<core>& state, request asked, handler<running_command> done);
void open_sandbox(const std::shared_ptr<core>& state, request model, sandbox_options limits, handler<sandbox> done);
void probe(const std::shared_ptr<core>& state, probe_mode mode, handler<engine_info> done);
void prewarm(const std::shared_ptr<core>& state, request model, std::size_t count, handler<container_report> done);
void sweep(const std::shared_ptr<core>& state, handler<container_report> done);
void create_network(const std::shared_ptr<core>& state, std::string name, handler<network_report> done);
void build_image(const std::shared_ptr<core>& state, std::string name, std::string base, handler<image_report> done);
void shut_down(const std::shared_ptr<core>& state, shutdown_mode mode, handler<> done);
} // namespace detail

/// Runs commands in containers.
///
/// Every operation completes once, on the handler's executor, and never inside the initiating call. Without a token it
/// is deferred, and so can be awaited as it is. An idle runner gives its executor no work, so `io_context::run`
/// returns when the last run is over.
///
/// Lifetimes: destroy the runner before its execution context. A moved-from runner can only be assigned to and
/// destroyed.
/// Threads: any member function but assignment may be called from any thread, and any number may run the context.
class runner {
public:
    using executor_type = boost::asio::any_io_executor;

    /// Does not contact the engine. Throws `std::invalid_argument` for a null gate or impossible options, and
    /// `boost::system::system_error` if the process has no thread or descriptor to spare.
    runner(executor_type io, std::shared_ptr<policy::gate> gate, options settings = {});
    runner(runner&& other) noexcept = default;
    runner& operator=(runner&& other) noexcept;

    /// Cancels what is in flight and has the containers removed, without waiting. Pending operations still complete.
    ~runner();

    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Runs one command to its end. The result arrives only once all its processes are gone.
    ///
    /// Handler: `void(error_code, result)`.
    /// Errors: any `errc`, `operation_aborted`, or the system's error for a file that cannot be brought in. The result
    /// then has the cause and the output so far.
    /// Cancellation: any level until the command is sent to its container; then `terminal` and `partial`, which stop
    /// it as a timeout does.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_run(request req, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, result)>(initiate<detail::run_command>(), token,
                                                                            std::move(req));
    }

    /// Starts a command, for streaming. Unless the request has an `input`, stdin stays open until `close_input`.
    ///
    /// Handler: `void(error_code, running_command)`, once the command runs or the run has ended without it.
    /// Errors and cancellation: as for `async_run`. The handle is usable in every case, and its `async_wait` gives the
    /// cause of an error or of a refusal.
    template <boost::asio::completion_token_for<void(error_code, running_command)> Token = boost::asio::deferred_t>
    auto async_start(request req, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, running_command)>(initiate<detail::start_command>(),
                                                                                     token, std::move(req));
    }

    /// Leases a container for many commands. `prototype`, whose command is ignored, describes it. Until it is closed it
    /// counts as one running run, and has its stored workspace's turn. Opening runs nothing, so the gate is not asked.
    ///
    /// Handler: `void(error_code, sandbox)`.
    /// Errors: those of starting a run; `sandbox::error` has the cause. There is no unsandboxed sandbox.
    /// Cancellation: any level.
    template <boost::asio::completion_token_for<void(error_code, sandbox)> Token = boost::asio::deferred_t>
    auto async_open(request prototype, sandbox_options limits = {}, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, sandbox)>(initiate<detail::open_sandbox>(), token,
                                                                             std::move(prototype), limits);
    }

    /// A sandbox that opens with the first operation that the gate allows. If that fails, the next one tries again.
    [[nodiscard]] sandbox make_sandbox(request model, const sandbox_options& limits = {});

    /// Tells whether the engine answers. The first run does this by itself. An answer is cached until a container
    /// fails to start; a failure, for two seconds.
    ///
    /// Handler: `void(error_code, engine_info)`.
    /// Errors: `errc::engine_unavailable`.
    /// Cancellation: any level.
    template <boost::asio::completion_token_for<void(error_code, engine_info)> Token = boost::asio::deferred_t>
    auto async_probe(probe_mode mode = probe_mode::cached, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, engine_info)>(initiate<detail::probe>(), token,
                                                                                 mode);
    }

    /// From now on keeps `count` containers started for requests like `prototype`, whose command is ignored. A count of
    /// 0 undoes that.
    ///
    /// Handler: `void(error_code, container_report)`, once they are ready, or as many as the pool has room for.
    /// Errors: those of starting a run.
    /// Cancellation: any level ends the wait; the setting stays.
    template <boost::asio::completion_token_for<void(error_code, container_report)> Token = boost::asio::deferred_t>
    auto async_prewarm(request prototype, std::size_t count, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, container_report)>(
            initiate<detail::prewarm>(), token, std::move(prototype), count);
    }

    /// Removes the containers that dead processes left on the engine. The runner does this once by itself, beside its
    /// first run.
    ///
    /// Handler: `void(error_code, container_report)`.
    /// Errors: `errc::engine_unavailable`; `errc::stop_unconfirmed` if one could not be removed.
    /// Cancellation: any level, between one removal and the next.
    template <boost::asio::completion_token_for<void(error_code, container_report)> Token = boost::asio::deferred_t>
    auto async_sweep(Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, container_report)>(initiate<detail::sweep>(), token);
    }

    /// Makes an internal Docker network for `request::network`, unless there is one of that name: it leads to its own
    /// containers and to the host, and no further. It stays until `docker network rm`.
    ///
    /// Handler: `void(error_code, network_report)`.
    /// Errors: `errc::engine_unavailable`; `errc::invalid_request`, also for a network that is there and not internal.
    /// Cancellation: any level, until the engine has been asked.
    template <boost::asio::completion_token_for<void(error_code, network_report)> Token = boost::asio::deferred_t>
    auto async_create_network(std::string name, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, network_report)>(initiate<detail::create_network>(),
                                                                                    token, std::move(name));
    }

    /// Builds the sandbox image under `name`, as `cofferdam image build` does: on the image `base`, or if that is empty
    /// on the usual one. It needs bash and `options::docker_program`, and may take minutes.
    ///
    /// Handler: `void(error_code, image_report)`.
    /// Errors: `errc::build_failed`, `errc::engine_unavailable`; `errc::invalid_request` unless the engine is Docker's.
    /// Cancellation: any level. The layers that were built stay in the engine's cache.
    template <boost::asio::completion_token_for<void(error_code, image_report)> Token = boost::asio::deferred_t>
    auto async_build_image(std::string name = std::string{default_image}, std::string base = {}, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code, image_report)>(
            initiate<detail::build_image>(), token, std::move(name), std::move(base));
    }

    /// Refuses further runs with `errc::shut_down`, and removes every container. `cancel` may follow `drain`.
    ///
    /// Handler: `void(error_code)`, once every run has ended and every container is gone.
    /// Errors: `errc::stop_unconfirmed` if the engine did not confirm some removal; `errc::sync_failed` for a sandbox
    /// that it closed. Cancellation: any level ends the wait; the shutdown goes on.
    template <boost::asio::completion_token_for<void(error_code)> Token = boost::asio::deferred_t>
    auto async_shutdown(shutdown_mode mode = shutdown_mode::drain, Token&& token = {}) {
        return boost::asio::async_initiate<Token, void(error_code)>(initiate<detail::shut_down>(), token, mode);
    }

    [[nodiscard]] cofferdam::stats stats() const;

private:
    friend struct detail::insider;

    template <auto Start>
    [[nodiscard]] detail::initiation<detail::core, Start> initiate() const {
        return {state_, executor_};
    }

    executor_type executor_;
    std::shared_ptr<detail::core> state_;
};

} // namespace cofferdam
