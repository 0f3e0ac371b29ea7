#pragma once

#include <cofferdam/images.hpp>
#include <cofferdam/port_stream.hpp>
#include <cofferdam/process.hpp>
#include <cofferdam/request.hpp>
#include <cofferdam/usage.hpp>

namespace cofferdam {

/// Sets the limits at which a sandbox closes by itself.
struct sandbox_options {
    /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
    sandbox_options() = default;

    /// The sandbox closes after this long with no operation in progress. A background process keeps it open
    /// only while it works: while it uses over 0.1% of a CPU, or was spawned and prints.
    std::chrono::milliseconds idle_timeout = std::chrono::minutes{10};

    /// The sandbox closes this long after it was opened, even if commands are running.
    std::chrono::milliseconds lifetime = std::chrono::hours{4};

    /// The sandbox closes once all its processes together, those in the background too, have used this much CPU time.
    std::optional<std::chrono::milliseconds> cpu_budget;
};

/// Describes a file, folder or symbolic link in a sandbox.
struct file_info {
    /// The types of file that are told apart.
    enum class kind {
        file,   ///< A regular file.
        folder, ///< A directory.
        link,   ///< A symbolic link.
        other,  ///< A FIFO, a socket or a device.
    };

    std::string name;                               ///< The name of the file.
    kind type = kind::other;                        ///< The type of the file.
    std::uint64_t size = 0;                         ///< The size in bytes.
    std::filesystem::perms permissions{};           ///< The permission bits.
    std::chrono::system_clock::time_point modified; ///< The time of the last modification.
    std::string target;                             ///< The target, if the file is a symbolic link.
};

/// Holds the outcome of a sandbox's file operation. Each operation documents which members it sets.
struct file_report {
    std::string error;                ///< The cause of the operation's error code, including the path.
    std::string data;                 ///< The bytes that were read.
    file_info info;                   ///< The metadata of the file.
    std::vector<file_info> entries;   ///< The entries of the folder that was listed.
    std::vector<std::string> skipped; ///< The FIFOs, sockets and devices found, which are not copied.
    std::string approval_id = {};     ///< As `result::approval_id`. See `sandbox::with_approval`.
};

/// Selects whether `sandbox::async_remove` also removes the contents of a folder.
enum class removal {
    alone,     ///< Only a file, a link or an empty folder is removed.
    recursive, ///< A folder is removed with everything in it.
};

class sandbox;

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
class sandbox_impl;

/// Describes one file operation. Each verb uses only some of the fields.
struct file_operation {
    enum class verb { read, write, edit, stat, list, remove, copy_in, copy_out };

    file_operation(verb kind, std::string where) : action(kind), path(std::move(where)) {}

    verb action;
    std::string path;                ///< In the container.
    std::filesystem::path host_path; ///< For `copy_in` and `copy_out`.
    std::string content;             ///< What `write` writes, or `edit` puts in.
    std::string old_text;            ///< What `edit` replaces.
    std::uint64_t offset = 0;        ///< For `read`.
    std::uint64_t length = UINT64_MAX;
    bool recursive = false;                     ///< For `remove`.
    bool replace_all = false;                   ///< For `edit`.
    std::optional<std::filesystem::perms> mode; ///< For `write`.
    std::string approval_token;
    std::string user;
};

void run_in_sandbox(const std::shared_ptr<sandbox_impl>& impl, request req, handler<result> done);
void start_in_sandbox(const std::shared_ptr<sandbox_impl>& impl, request req, handler<running_command> done);
void spawn_in_sandbox(const std::shared_ptr<sandbox_impl>& impl, request req, handler<process> done);
void list_processes(const std::shared_ptr<sandbox_impl>& impl, handler<std::vector<process_info>> done);
void run_file_operation(const std::shared_ptr<sandbox_impl>& impl, file_operation file_op, handler<file_report> done);
void sync_sandbox(const std::shared_ptr<sandbox_impl>& impl, handler<sync_report> done);
void snapshot_sandbox(const std::shared_ptr<sandbox_impl>& impl, std::string image, std::string approval_token,
                      handler<image_report> done);
void fork_sandbox(const std::shared_ptr<sandbox_impl>& impl, std::string approval_token, handler<sandbox> done);
void connect_to_port(const std::shared_ptr<sandbox_impl>& impl, std::uint16_t port, handler<port_stream> done);
void measure_usage(const std::shared_ptr<sandbox_impl>& impl, handler<sandbox_usage> done);
void wait_for_sandbox(const std::shared_ptr<sandbox_impl>& impl, handler<sandbox_report> done);
void close_sandbox(const std::shared_ptr<sandbox_impl>& impl, handler<sync_report> done);
} // namespace detail

/// A handle to a container whose processes and files persist until it is closed.
///
/// Get one from `runner::async_open` or `runner::make_sandbox`. Its operations may run concurrently. The runner's
/// policy checks its opening, and each command, file operation, snapshot and fork.
///
/// A request takes the settings that it does not set from the template request that opened the sandbox, apart from
/// those of admission and of a single call. A request that would need a different container
/// (another tenant, workspace, image, network or container limit) is invalid.
///
/// File operations: these run as the sandbox's user, within the template request's timeout. A relative path starts at
/// the template request's working directory. They fail with `errc::refused` if the policy refuses them, or with a
/// `boost::system::errc`, chiefly `no_such_file_or_directory`, `permission_denied` (also for a read-only location),
/// `is_a_directory`, `file_too_large` or `timed_out`. They support cancellation as `async_run` does.
///
/// Errors: besides those of `runner::async_run`, operations fail with `errc::sandbox_lost` once the container has died
/// or had to be destroyed, and with `errc::sandbox_closed` once the sandbox is closed. Both are permanent, so open
/// another sandbox.
/// Lifetimes: destroying the handle closes the sandbox in the background. The handle may outlive the runner, whose
/// destruction closes the sandbox, but not the execution context. An empty or moved-from handle can only be assigned to
/// or destroyed.
/// Thread safety: any member function except assignment may be called from any thread.
class sandbox {
    using verb = detail::file_operation::verb;

    template <auto Start, class Value, class Token, class... Arguments>
    auto initiate(Token& token, Arguments... arguments) {
        return boost::asio::async_initiate<Token, void(error_code, Value)>(
            detail::initiation<detail::sandbox_impl, Start>{state_, executor_}, token, std::move(arguments)...);
    }

    template <class Token>
    auto initiate_file_operation(Token& token, detail::file_operation file_op) {
        file_op.approval_token = approval_token_;
        file_op.user = file_user_;
        return initiate<detail::run_file_operation, file_report, Token>(token, std::move(file_op));
    }

public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs an empty handle.
    sandbox() = default;

    /// Takes over the sandbox of `other`, which becomes empty.
    sandbox(sandbox&& other) noexcept = default;

    /// Closes this handle's sandbox, if any, in the background, and takes over the sandbox of `other`.
    sandbox& operator=(sandbox&& other) noexcept;

    /// Closes the sandbox in the background. Use `async_close` first to learn whether its workspace was synced.
    ~sandbox();

    /// Returns the executor of the runner that owns the sandbox.
    [[nodiscard]] executor_type get_executor() const noexcept { return executor_; }

    /// Returns the cause of the error code that `runner::async_open` delivered with this handle, or an empty string.
    [[nodiscard]] const std::string& error() const noexcept { return error_; }

    /// If that error code is `errc::refused` for lack of an approval, returns the id for `policy::approvals::issue`.
    [[nodiscard]] const std::string& approval_id() const noexcept { return approval_id_; }

    /// Returns the id by which the observer, the scheduler and the audit log know the sandbox. No other has the same.
    [[nodiscard]] const std::string& id() const noexcept;

    /// Returns another handle to this sandbox, whose file operations, snapshots and forks carry `token` from
    /// `policy::approvals::issue`.
    ///
    /// Use it as in `co_await box.with_approval(token).async_remove(path)`. Destroying that handle leaves the sandbox
    /// open. Commands take their token from `request::approval_token`.
    [[nodiscard]] sandbox with_approval(std::string token) const;

    /// Returns another handle to this sandbox, whose file operations run as the user `name`. See `request::user`.
    ///
    /// Unless the sandbox was opened as root, they fail with `errc::invalid_request` for any user but its own.
    /// Destroying that handle leaves the sandbox open. Commands take their user from `request::user`.
    [[nodiscard]] sandbox with_file_user(std::string name) const;

    /// Runs one command in the sandbox to completion. Processes that it leaves in the background keep running.
    ///
    /// With `request::shell`, the command runs in that persistent shell, and with `request::interpreter` it is a cell
    /// of that Python. A timeout or a cancellation ends every process that the command started, and no other.
    ///
    /// Handler signature: `void(error_code, result)`.
    /// Errors and cancellation: the same as for `runner::async_run`.
    template <boost::asio::completion_token_for<void(error_code, result)> Token = boost::asio::deferred_t>
    auto async_run(request req, Token&& token = {}) {
        return initiate<detail::run_in_sandbox, result, Token>(token, std::move(req));
    }

    /// Starts a command in the sandbox, and provides a handle for streaming its input and output.
    ///
    /// Handler signature: `void(error_code, running_command)`.
    /// Errors and cancellation: the same as for `runner::async_start`.
    template <boost::asio::completion_token_for<void(error_code, running_command)> Token = boost::asio::deferred_t>
    auto async_start(request req, Token&& token = {}) {
        return initiate<detail::start_in_sandbox, running_command, Token>(token, std::move(req));
    }

    /// Starts a background process, which has no timeout unless the request sets one.
    ///
    /// The request may have a `request::terminal`, but not a `request::shell`. In other respects this works as
    /// `runner::async_start` does.
    ///
    /// Handler signature: `void(error_code, process)`.
    /// Errors and cancellation: the same as for `runner::async_start`.
    template <boost::asio::completion_token_for<void(error_code, process)> Token = boost::asio::deferred_t>
    auto async_spawn(request req, Token&& token = {}) {
        return initiate<detail::spawn_in_sandbox, process, Token>(token, std::move(req));
    }

    /// Lists the spawned processes that are running and the last 32 that have ended, oldest first.
    ///
    /// Handler signature: `void(error_code, std::vector<process_info>)`.
    /// Errors: `errc::sandbox_closed` or `errc::sandbox_lost`.
    template <
        boost::asio::completion_token_for<void(error_code, std::vector<process_info>)> Token = boost::asio::deferred_t>
    auto async_list_processes(Token&& token = {}) {
        return initiate<detail::list_processes, std::vector<process_info>, Token>(token);
    }

    /// Connects to the server that listens on `port` of the sandbox's loopback.
    ///
    /// The connection takes no process in the sandbox, and gives the container no network. With
    /// `network_options::max_connections` open, this waits for one to close. Bytes that pass keep the sandbox from
    /// counting as idle.
    ///
    /// Handler signature: `void(error_code, port_stream)`. After an error, `port_stream::error` has the cause.
    /// Errors: `asio::error::connection_refused` if nothing listens, those of opening the sandbox, or after
    /// `network_options::connect_timeout`, `errc::queue_timeout` at the limit and otherwise `asio::error::timed_out`.
    /// Cancellation: all types are supported.
    template <boost::asio::completion_token_for<void(error_code, port_stream)> Token = boost::asio::deferred_t>
    auto async_connect(std::uint16_t port, Token&& token = {}) {
        return initiate<detail::connect_to_port, port_stream, Token>(token, port);
    }

    /// Measures what the sandbox has used so far, or in all if it has ended. This does not keep it from counting as
    /// idle. If files have changed, it takes as long as a walk over the workspace and a writable root.
    ///
    /// Handler signature: `void(error_code, sandbox_usage)`.
    /// Errors: none but the cancellation.
    /// Cancellation: all types are supported.
    template <boost::asio::completion_token_for<void(error_code, sandbox_usage)> Token = boost::asio::deferred_t>
    auto async_usage(Token&& token = {}) {
        return initiate<detail::measure_usage, sandbox_usage, Token>(token);
    }

    /// Waits until the sandbox has ended for any cause, and its workspace is saved. This does not keep it from counting
    /// as idle.
    ///
    /// Handler signature: `void(error_code, sandbox_report)`.
    /// Errors: none but the cancellation. `async_close` reports whether the workspace was saved.
    /// Cancellation: all types end the wait, and leave the sandbox open.
    template <boost::asio::completion_token_for<void(error_code, sandbox_report)> Token = boost::asio::deferred_t>
    auto async_wait(Token&& token = {}) {
        return initiate<detail::wait_for_sandbox, sandbox_report, Token>(token);
    }

    /// Reads a whole file. A file larger than `options::max_read_bytes` is refused.
    ///
    /// Handler signature: `void(error_code, file_report)`. The operation sets `data` and `info`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_read_file(std::string path, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::read, std::move(path)});
    }

    /// Reads up to `length` bytes of a file, starting at `offset`. `options::max_read_bytes` limits the read.
    ///
    /// Handler signature: `void(error_code, file_report)`. The operation sets `data` and `info`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_read_file(std::string path, std::uint64_t offset, std::uint64_t length, Token&& token = {}) {
        detail::file_operation operation{verb::read, std::move(path)};
        operation.offset = offset;
        operation.length = length;
        return initiate_file_operation<Token>(token, std::move(operation));
    }

    /// Creates or atomically replaces a file, and creates any missing parent folders.
    ///
    /// An existing file keeps its mode. If `path` is a symbolic link, its target is written and the link stays. A file
    /// that has several hard links, is another user's or cannot be replaced is overwritten, which is not atomic.
    ///
    /// Handler signature: `void(error_code, file_report)`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <detail::token_in_place_of<std::filesystem::perms, void(error_code, file_report)> Token =
                  boost::asio::deferred_t>
    auto async_write_file(std::string path, std::string bytes, Token&& token = {}) {
        detail::file_operation operation{verb::write, std::move(path)};
        operation.content = std::move(bytes);
        return initiate_file_operation<Token>(token, std::move(operation));
    }

    /// As above, and gives the file the permissions `mode`, which may be at most 0777.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_write_file(std::string path, std::string bytes, std::filesystem::perms mode, Token&& token = {}) {
        detail::file_operation operation{verb::write, std::move(path)};
        operation.content = std::move(bytes);
        operation.mode = mode;
        return initiate_file_operation<Token>(token, std::move(operation));
    }

    /// Reads the metadata of a file. For a symbolic link, it describes the link itself.
    ///
    /// Handler signature: `void(error_code, file_report)`. The operation sets `info`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_stat(std::string path, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::stat, std::move(path)});
    }

    /// Lists the entries of a folder, sorted by name.
    ///
    /// Handler signature: `void(error_code, file_report)`. The operation sets `entries`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_list(std::string path, Token&& token = {}) {
        return initiate_file_operation<Token>(token, {verb::list, std::move(path)});
    }

    /// Removes a file, link or folder, without following symbolic links. A folder must be empty unless `mode` is
    /// `removal::recursive`.
    ///
    /// Handler signature: `void(error_code, file_report)`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_remove(std::string path, removal mode = removal::alone, Token&& token = {}) {
        detail::file_operation operation{verb::remove, std::move(path)};
        operation.recursive = mode == removal::recursive;
        return initiate_file_operation<Token>(token, std::move(operation));
    }

    /// As above, with the default for the optional argument.
    template <detail::token_in_place_of<removal, void(error_code, file_report)> Token>
    auto async_remove(std::string path, Token&& token) {
        return async_remove(std::move(path), removal::alone, std::forward<Token>(token));
    }

    /// Copies the contents of a host folder, or one host file, into `folder` in the sandbox.
    ///
    /// `folder` is created if it is missing. Symbolic links are copied as links. Each file appears atomically, and a
    /// copy that fails leaves the files that it has finished.
    ///
    /// Handler signature: `void(error_code, file_report)`. The operation sets `skipped`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_copy_in(const std::filesystem::path& source, std::string folder, Token&& token = {}) {
        detail::file_operation operation{verb::copy_in, std::move(folder)};
        operation.host_path = source;
        return initiate_file_operation<Token>(token, std::move(operation));
    }

    /// Copies the contents of a sandbox folder, or one sandbox file, into `folder` on the host.
    ///
    /// This is the reverse of `async_copy_in`, and is limited by `options::max_copy_bytes` and
    /// `options::max_copy_entries`. Nothing is written outside `folder`, whatever the container sends, but the symbolic
    /// links copied into it may point anywhere.
    ///
    /// Handler signature: `void(error_code, file_report)`. The operation sets `skipped`.
    /// Errors and cancellation: see "File operations" in the class description.
    template <boost::asio::completion_token_for<void(error_code, file_report)> Token = boost::asio::deferred_t>
    auto async_copy_out(std::string source, const std::filesystem::path& folder, Token&& token = {}) {
        detail::file_operation operation{verb::copy_out, std::move(source)};
        operation.host_path = folder;
        return initiate_file_operation<Token>(token, std::move(operation));
    }

    /// Saves the changes to the sandbox's stored workspace, if it has one.
    ///
    /// If the workspace is copied instead of mounted, its changes are first copied back to the host. Processes keep
    /// running meanwhile, so the result is not a point-in-time snapshot. A file that keeps changing stays as of the
    /// last sync, and the report's `warning` names it.
    ///
    /// Handler signature: `void(error_code, sync_report)`.
    /// Errors: `errc::sync_failed`, `errc::sandbox_closed` or `errc::sandbox_lost`.
    /// Cancellation: all types are supported until the sync has begun.
    template <boost::asio::completion_token_for<void(error_code, sync_report)> Token = boost::asio::deferred_t>
    auto async_sync(Token&& token = {}) {
        return initiate<detail::sync_sandbox, sync_report, Token>(token);
    }

    /// Saves the sandbox's root file system and home folder as the image `image`, from which other runs and sandboxes
    /// can start.
    ///
    /// The root must be writable. The image has the configuration of the one that the sandbox was started from. It
    /// holds no processes, and nothing of the workspace, the other in-memory folders or the image's volumes. It stays
    /// until `runner::async_remove_snapshots` removes it. See docs/reference/images.md.
    ///
    /// The snapshot begins once no command or file operation is in progress. Until it ends, background processes are
    /// paused, and other operations wait, closing included. The sandbox then goes on.
    ///
    /// Handler signature: `void(error_code, image_report)`. The operation sets `id`.
    /// Errors: `errc::snapshot_failed`, `errc::refused`, those of opening the sandbox, or `errc::invalid_request` if
    /// the root is read-only, the engine is Kubernetes, or `image` is not a valid name or is that of an image that is
    /// not a snapshot. With `errc::audit_failed`, the image has been saved.
    /// Cancellation: all types are supported until the engine has begun to save the image.
    template <boost::asio::completion_token_for<void(error_code, image_report)> Token = boost::asio::deferred_t>
    auto async_snapshot(std::string image, Token&& token = {}) {
        return initiate<detail::snapshot_sandbox, image_report, Token>(token, std::move(image), approval_token_);
    }

    /// Opens a new sandbox that has all the files of this one, and none of its processes.
    ///
    /// The fork has this sandbox's template and limits. Neither sees the other's later changes, and either may be
    /// closed first. A writable workspace becomes a copy in the fork's memory, which is never written back. See
    /// docs/reference/sandboxes.md.
    ///
    /// The fork begins once no command or file operation is in progress, and other operations wait while the files are
    /// saved. The new sandbox then waits for admission, as one from `runner::async_open` does.
    ///
    /// Handler signature: `void(error_code, sandbox)`. After an error, `sandbox::error` has the cause.
    /// Errors: `errc::fork_failed`, `errc::audit_failed`, those of opening a sandbox, or `errc::invalid_request` for a
    /// writable root on Kubernetes.
    /// Cancellation: all types are supported, except while the engine saves the root file system.
    template <boost::asio::completion_token_for<void(error_code, sandbox)> Token = boost::asio::deferred_t>
    auto async_fork(Token&& token = {}) {
        return initiate<detail::fork_sandbox, sandbox, Token>(token, approval_token_);
    }

    /// Ends every process, removes the container, and then syncs the stored workspace, if there is one.
    ///
    /// If the sandbox is already closed or lost, this reports the outcome of that earlier cleanup.
    ///
    /// Handler signature: `void(error_code, sync_report)`.
    /// Errors: `errc::sync_failed` or `errc::stop_unconfirmed`.
    /// Cancellation: all types end the wait. The sandbox still closes.
    template <boost::asio::completion_token_for<void(error_code, sync_report)> Token = boost::asio::deferred_t>
    auto async_close(Token&& token = {}) {
        return initiate<detail::close_sandbox, sync_report, Token>(token);
    }

private:
    friend struct detail::impl_access;

    sandbox(std::shared_ptr<detail::sandbox_impl> state, executor_type io, std::string error = {},
            std::string approval_id = {}) noexcept;

    /// Returns a handle with this one's settings for file operations, which does not close the sandbox.
    [[nodiscard]] sandbox borrow() const;

    std::shared_ptr<detail::sandbox_impl> state_;
    executor_type executor_;
    std::string error_;
    std::string approval_id_;
    std::string approval_token_;
    std::string file_user_;
    bool closes_sandbox_ = true;
};

} // namespace cofferdam
