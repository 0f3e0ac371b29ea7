#pragma once

#include <cofferdam/process.hpp>
#include <cofferdam/request.hpp>

namespace cofferdam {

struct sandbox_options {
    sandbox_options() = default; ///< Not an aggregate; see `request`.

    /// It closes after this long with no operation under way. A background process by itself does not keep it open.
    std::chrono::milliseconds idle_timeout = std::chrono::minutes{10};
    /// It closes this long after it was opened, whatever runs.
    std::chrono::milliseconds lifetime = std::chrono::hours{4};
};

struct file_info {
    enum class kind { file, folder, link, other };

    std::string name;
    kind type = kind::other;
    std::uint64_t size = 0;
    std::filesystem::perms permissions{};
    std::chrono::system_clock::time_point modified;
    std::string target; ///< Of a link.
};

/// What an operation on files gives. Each says which fields it sets.
struct file_report {
    std::string error; ///< The cause of an error code, with the path.
    std::string data;
    file_info info;
    std::vector<file_info> entries;
    std::vector<std::string> skipped; ///< FIFOs, sockets and devices, which are not copied.
};

enum class removal { alone, recursive };

namespace detail {
class box;

/// `first` and `second` are the verb's operands.
struct file_order {
    enum class verb { read, write, stat, list, remove, copy_in, copy_out };

    file_order(verb to_do, std::string where, std::string with = {}, std::uint64_t one = 0, std::uint64_t two = 0)
        : what(to_do), path(std::move(where)), text(std::move(with)), first(one), second(two) {}

    verb what;
    std::string path;
    std::string text; ///< Content, or a path of the host.
    std::uint64_t first;
    std::uint64_t second;
};

void run_inside(const std::shared_ptr<box>& state, request asked, handler<result> done);
void start_inside(const std::shared_ptr<box>& state, request asked, handler<running_command> done);
void spawn_inside(const std::shared_ptr<box>& state, request asked, handler<process> done);
void list_processes(const std::shared_ptr<box>& state, handler<std::vector<process_info>> done);
void work_on_files(const std::shared_ptr<box>& state, file_order order, handler<file_report> done);
void sync_sandbox(const std::shared_ptr<box>& state, handler<sync_report> done);
void close_sandbox(const std::shared_ptr<box>& state, handler<sync_report> done);
} // namespace detail

/// A leased container, whose processes and files last until it is closed. `runner::async_open` gives one.
///
/// Its operations may run at once. Each command and each operation on files goes through the runner's gate. The `cwd`,
/// `env`, limits and words for the gate that a request leaves at their defaults come from the request that the sandbox
/// was opened with; one that asks for another container (tenant, workspace, image, network or container limits) is
/// invalid.
///
/// Errors: beside those of `runner::async_run`, `errc::sandbox_lost` once its container has died or had to be
/// destroyed, and `errc::sandbox_closed`. Neither ever passes: open another sandbox.
/// Lifetimes: destroying the handle closes the sandbox, in the background. It may outlive the runner, which closes it,
/// but not the execution context. An empty or moved-from handle can only be assigned to and destroyed.
/// Threads: any member function but assignment may be called from any thread.
class sandbox {
    using verb = detail::file_order::verb;

    template <auto Start, class Value, class Token, class... Arguments>
    auto initiate(Token& token, Arguments... arguments) {
        return boost::asio::async_initiate<Token, void(error_code, Value)>(
            detail::initiation<detail::box, Start>{state_, executor_}, token, std::move(arguments)...);
    }

    template <class Token>
    auto initiate_file_operation(Token& token, detail::file_order order) {
        return initiate<detail::work_on_files, file_report, Token>(token, std::move(order));
    }

public:
    using executor_type = boost::asio::any_io_executor;

    sandbox() = default;
    sandbox(sandbox&& other) noexcept = default;
    sandbox& operator=(sandbox&& other) noexcept;
    ~sandbox();

    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// The cause of the error code that `runner::async_open` gave with this handle.
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

    /// As `runner::async_run`, but what the command leaves in the background lives on. A timeout or a cancellation ends
    /// every process that it started, and no other. With `request::shell`, it runs in that persistent shell.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_run(request req, Token&& token = {}) {
        return initiate<detail::run_inside, result, Token>(token, std::move(req));
    }

    /// As `runner::async_start`.
    template <boost::asio::completion_token_for<void(error_code, running_command)> Token = boost::asio::deferred_t>
    auto async_start(request req, Token&& token = {}) {
        return initiate<detail::start_inside, running_command, Token>(token, std::move(req));
    }

    /// Starts a background process, perhaps with a `request::terminal`, and in no shell. It has no timeout unless its
    /// request sets one.
    ///
    /// Handler: `void(error_code, process)`. Otherwise as `runner::async_start`.
    template <boost::asio::completion_token_for<void(error_code, process)> Token = boost::asio::deferred_t>
    auto async_spawn(request req, Token&& token = {}) {
        return initiate<detail::spawn_inside, process, Token>(token, std::move(req));
    }

    /// The spawned processes that run, and the last 32 that have ended, oldest first.
    ///
    /// Handler: `void(error_code, std::vector<process_info>)`.
    template <
        boost::asio::completion_token_for<void(error_code, std::vector<process_info>)> Token = boost::asio::deferred_t>
    auto async_list_processes(Token&& token = {}) {
        return initiate<detail::list_processes, std::vector<process_info>, Token>(token);
    }

    // Operations on files are done as the sandbox's user, within the sandbox's timeout. A relative path starts where a
    // command does.
    //
    // Handler: `void(error_code, file_report)`.
    // Errors: `errc::refused` by the gate; or a `boost::system::errc`, chiefly `no_such_file_or_directory`,
    // `permission_denied` (also for a read-only place), `is_a_directory`, `file_too_large` and `timed_out`.
    // Cancellation: as for `async_run`.

    /// Sets `data` and `info`. Refuses over `options::max_read_bytes`.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_read_file(std::string path, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::read, std::move(path), {}, 0, UINT64_MAX});
    }

    /// The same for up to `length` bytes from `offset` on.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_read_file(std::string path, std::uint64_t offset, std::uint64_t length, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::read, std::move(path), {}, offset, length});
    }

    /// Makes missing folders. The file is replaced in one step, and keeps its mode; a link to it stays a link.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_write_file(std::string path, std::string bytes, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::write, std::move(path), std::move(bytes)});
    }

    /// Sets `info`, of a link itself.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_stat(std::string path, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::stat, std::move(path)});
    }

    /// Sets `entries`, sorted by name.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_list(std::string path, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::list, std::move(path)});
    }

    /// Follows no link. A folder must be empty unless the removal is `recursive`.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_remove(std::string path, removal mode = removal::alone, Token&& token = {}) {
        return initiate_file_operation<Token>(
            token, {verb::remove, std::move(path), {}, mode == removal::recursive ? 1U : 0U});
    }

    /// Copies the content of a host folder, or one file, into `folder`, which is made if need be. Links are copied as
    /// links. Each file appears whole; a copy that fails keeps those that it has made. Sets `skipped`.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_copy_in(const std::filesystem::path& source, std::string folder, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::copy_in, std::move(folder), source.native()});
    }

    /// The same the other way, within `options::max_copy_bytes` and `max_copy_entries`. Nothing is written outside
    /// `folder`, whatever the container sends; but links in it may point anywhere.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_copy_out(std::string source, const std::filesystem::path& folder, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::copy_out, std::move(source), folder.native()});
    }

    /// Stores the changes to a stored workspace, if it has one. Processes run on meanwhile, so this is no snapshot of
    /// one instant.
    ///
    /// Handler: `void(error_code, sync_report)`.
    /// Errors: `errc::sync_failed`.
    /// Cancellation: any level, until the sync has begun.
    template <boost::asio::completion_token_for<void(error_code, sync_report)> Token = boost::asio::deferred_t>
    auto async_sync(Token&& token = {}) {
        return initiate<detail::sync_sandbox, sync_report, Token>(token);
    }

    /// Ends every process, removes the container, and then syncs a stored workspace. For a sandbox that has been closed
    /// or lost, it tells how that went.
    ///
    /// Handler: `void(error_code, sync_report)`.
    /// Errors: `errc::sync_failed` or `errc::stop_unconfirmed`.
    /// Cancellation: any level ends the wait; the closing goes on.
    template <boost::asio::completion_token_for<void(error_code, sync_report)> Token = boost::asio::deferred_t>
    auto async_close(Token&& token = {}) {
        return initiate<detail::close_sandbox, sync_report, Token>(token);
    }

private:
    friend struct detail::insider;

    sandbox(std::shared_ptr<detail::box> state, executor_type io, std::string error = {}) noexcept;

    std::shared_ptr<detail::box> state_;
    executor_type executor_;
    std::string error_;
};

} // namespace cofferdam
