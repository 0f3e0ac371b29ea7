#include "policy/audit.hpp"

#include "base/background.hpp"
#include "base/failure.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"
#include "request/setting.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace cofferdam::policy {
namespace {

constexpr int audit_format_version = 1;
constexpr std::size_t longest_text = 64UL << 10U;

constexpr std::chrono::seconds longest_lock_wait{1};
constexpr std::chrono::seconds longest_pipe_wait{5};

enum class append_result { written, written_unlocked, lock_held, pipe_not_ready };

/// Writes all of `line`, or nothing if the file is a full pipe, and returns which. Once a pipe has taken a part, its
/// reader gets a second to make room for more.
bool write_record(const descriptor& file, std::string_view line, const std::string& path) {
    for (auto rest = line; !rest.empty();) {
        const auto size = ::write(file.get(), rest.data(), rest.size());
        if (size >= 0) {
            rest.remove_prefix(static_cast<std::size_t>(size));
        } else if (errno == EAGAIN && rest.size() == line.size()) {
            return false;
        } else if (pollfd room{file.get(), POLLOUT, 0}; errno != EAGAIN || ::poll(&room, 1, 1000) <= 0) {
            throw_errno("write", path);
        }
    }
    return true;
}

/// If another program has the file's lock, this writes only if it `must_write`, and then repairs nothing.
///
/// The file is opened for each record, so that it can be rotated by renaming.
append_result append_line(const std::string& path, const std::string& line, bool must_write) {
    const descriptor file{
        ::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC | O_NOCTTY, 0600)};
    if (!file && errno == ENXIO) {
        return append_result::pipe_not_ready;
    }
    if (!file) {
        throw_errno("open", path);
    }
    const bool locked = ::flock(file.get(), LOCK_EX | LOCK_NB) == 0;
    const bool held_by_another = !locked && errno == EWOULDBLOCK;
    if (held_by_another && !must_write) {
        return append_result::lock_held;
    }
    struct stat before{};
    const bool repairable = locked && ::fstat(file.get(), &before) == 0 && S_ISREG(before.st_mode);
    // A power cut may have left half a record.
    char last = '\n';
    if (repairable && before.st_size > 0) {
        const descriptor reader{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
        std::ignore = ::pread(reader.get(), &last, 1, before.st_size - 1);
    }
    try {
        if (!write_record(file, last == '\n' ? line : '\n' + line, path)) {
            return append_result::pipe_not_ready;
        }
    } catch (const std::exception&) {
        if (repairable) {
            std::ignore = ::ftruncate(file.get(), before.st_size);
        }
        throw;
    }
    return held_by_another ? append_result::written_unlocked : append_result::written;
}

} // namespace

class audit_log::record : public json_object {
public:
    /// Leaves out an empty text, and cuts a long one.
    void text_if_any(const std::string& name, std::string_view value) {
        if (!value.empty()) {
            text(name, value.substr(0, longest_text));
        }
        if (value.size() > longest_text) {
            number(name + "_bytes", value.size());
        }
    }

    void value(const std::string& name, const shown_value& shown) {
        if (const auto* is_on = std::get_if<bool>(&shown)) {
            flag(name, *is_on);
        } else if (const auto* amount = std::get_if<long double>(&shown)) {
            number(name, static_cast<std::int64_t>(*amount));
        } else if (const auto* words = std::get_if<std::string>(&shown)) {
            text_if_any(name, *words);
        } else if (const auto* list = std::get_if<std::vector<std::string>>(&shown)) {
            texts(name, *list);
        }
    }
};

audit_log::audit_log(const std::filesystem::path& file) : runner_name_(random_name()) {
    if (!file.empty()) {
        path_ = std::filesystem::absolute(file);
        std::error_code unresolvable;
        const auto real = std::filesystem::weakly_canonical(path_, unresolvable);
        real_path_ = unresolvable ? path_ : real.native();
    }
}

std::string audit_log::run_name(std::uint64_t run_id) const {
    return runner_name_ + '-' + std::to_string(run_id);
}

audit_log::record audit_log::begin(std::string_view event, const std::string& run_id, const std::string& tenant) {
    record line;
    line.number("version", audit_format_version);
    line.text("time", to_timestamp(std::chrono::system_clock::now()));
    line.text("event", event);
    line.text("run", run_id);
    line.text_if_any("tenant", tenant);
    return line;
}

audit_log::record audit_log::begin_for_sandbox(std::string_view event, const std::string& sandbox_id,
                                               const request::settings& settings) {
    auto line = begin(event, sandbox_id, settings.tenant);
    line.text("sandbox", sandbox_id);
    line.text_if_any("label", settings.label);
    return line;
}

awaitable<void> audit_log::append(record line) const {
    const auto text = line.finish() + '\n';
    const auto began = clock::now();
    bool must_write = false;
    auto result = append_result::written;
    const std::function<void()> write = [&] {
        const std::lock_guard among_threads{mutex_};
        result = append_line(path_, text, must_write);
    };
    try {
        for (auto pause = std::chrono::milliseconds{1};; pause = std::min(2 * pause, std::chrono::milliseconds{64})) {
            // Another program may hold the lock for any time. One write to a local file is not mixed with another's
            // even so.
            must_write = waited_in_vain_ || clock::now() >= began + longest_lock_wait;
            co_await offload(write);
            if (result == append_result::written || result == append_result::written_unlocked) {
                waited_in_vain_ = result == append_result::written_unlocked;
                co_return;
            }
            if (result == append_result::pipe_not_ready &&
                (waited_in_vain_ || clock::now() >= began + longest_pipe_wait)) {
                waited_in_vain_ = true;
                throw std::runtime_error{"nothing reads the pipe " + quote(path_)};
            }
            co_await sleep_for(pause);
        }
    } catch (const std::exception& thrown) {
        throw failure{errc::audit_failed, std::string{"the audit log cannot be written: "} + thrown.what()};
    }
}

awaitable<void> audit_log::record_decision(std::string run_id, const request::contents& values, const decision& answer,
                                           std::string_view decided_by) const {
    if (path_.empty()) {
        co_return;
    }
    auto line = begin("decision", run_id, values.tenant);
    line.text("verdict", to_string(answer.verdict()));
    line.text("by", decided_by);
    line.text_if_any("reason", answer.reason());
    if (values.script) {
        line.text_if_any("script", *values.script);
    } else {
        line.texts("argv", values.argv);
    }
    for (const auto& row : all_settings()) {
        if (!row.audited_as.empty() && (row.audited_if != nullptr ? row.audited_if(values) : !row.is_default(values))) {
            line.value(std::string{row.audited_as}, row.show(values));
        }
    }
    co_await append(std::move(line));
}

awaitable<void> audit_log::record_unsandboxed(std::string run_id, const request::settings& settings) const {
    if (!path_.empty()) {
        co_await append(begin("unsandboxed", run_id, settings.tenant));
    }
}

awaitable<void> audit_log::record_network_refusal(std::string run_id, std::string tenant, std::string reason) const {
    if (!path_.empty()) {
        auto line = begin("network_refusal", run_id, tenant);
        line.text_if_any("reason", reason);
        co_await append(std::move(line));
    }
}

awaitable<void> audit_log::record_outcome(std::string_view sandbox_id, const request::settings& settings,
                                          const result& outcome) const {
    if (path_.empty()) {
        co_return;
    }
    auto line = begin("outcome", outcome.run_id, settings.tenant);
    line.text_if_any("sandbox", sandbox_id);
    line.text_if_any("label", settings.label);
    line.text("status", to_string(outcome.status));
    line.number("exit_code", outcome.exit_code);
    line.number("signal", outcome.signal);
    line.flag("sandboxed", outcome.sandboxed);
    line.flag("oom_killed", outcome.oom_killed);
    line.text_if_any("limit_hit", outcome.limit_hit ? to_string(*outcome.limit_hit) : "");
    line.milliseconds("duration_ms", outcome.duration);
    line.number("stdout_bytes", outcome.out.total_bytes);
    line.number("stderr_bytes", outcome.err.total_bytes);
    if (outcome.sync) {
        line.flag("synced", outcome.sync->error.empty());
    }
    line.text_if_any("approval_id", outcome.approval_id);
    line.text_if_any("error", outcome.error);
    co_await append(std::move(line));
}

awaitable<void> audit_log::record_sandbox_opened(std::string sandbox_id, const request::settings& settings) const {
    if (!path_.empty()) {
        auto line = begin_for_sandbox("sandbox_opened", sandbox_id, settings);
        line.text_if_any("image", settings.image);
        co_await append(std::move(line));
    }
}

awaitable<void> audit_log::record_sandbox_closed(std::string sandbox_id, const request::settings& settings,
                                                 const sandbox_report& end) const {
    if (path_.empty()) {
        co_return;
    }
    auto line = begin_for_sandbox("sandbox_closed", sandbox_id, settings);
    line.text("cause", to_string(end.cause));
    line.text_if_any("reason", end.reason);
    line.milliseconds("duration_ms", end.duration);
    line.milliseconds("cpu_ms", end.usage.cpu);
    line.number("memory_bytes", end.usage.memory_bytes);
    line.number("peak_memory_bytes", end.usage.peak_memory_bytes);
    line.number("disk_bytes", end.usage.disk_bytes);
    co_await append(std::move(line));
}

awaitable<void> audit_log::record_snapshot(std::string sandbox_id, const request::settings& settings, std::string image,
                                           const image_report& report) const {
    if (path_.empty()) {
        co_return;
    }
    auto line = begin_for_sandbox("snapshot", sandbox_id, settings);
    line.text_if_any("image", settings.image);
    line.text_if_any("snapshot", image);
    line.text_if_any("snapshot_id", report.id);
    line.text_if_any("error", report.error);
    co_await append(std::move(line));
}

awaitable<void> audit_log::record_fork(std::string sandbox_id, const request::settings& settings,
                                       std::string fork_id) const {
    if (path_.empty()) {
        co_return;
    }
    auto line = begin_for_sandbox("fork", sandbox_id, settings);
    line.text("fork", fork_id);
    co_await append(std::move(line));
}

} // namespace cofferdam::policy
