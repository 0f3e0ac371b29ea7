#include "connection/file_job.hpp"

#include "base/background.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

#include <algorithm>

#include <sys/stat.h>

namespace cofferdam {
namespace {

using verb = detail::file_order::verb;

/// Beside a file's bytes: its entry, or a message.
constexpr std::size_t output_allowance = 16UL << 10U;
constexpr std::size_t part_size = 512UL << 10U;

void describe(request::settings& job, std::vector<std::string> argv, std::string input, const options& limits) {
    job.script.reset();
    job.argv = std::move(argv);
    job.input = std::move(input);
    job.streams_input = false;
    job.shell.clear();
    job.files = {};
    job.termination_grace = {};
    job.output_limit = std::min(limits.max_read_bytes, SIZE_MAX / 2) + output_allowance;
    job.on_overflow = overflow::stop;
}

error_code code_for(int number) {
    return {number == EROFS || number == EPERM ? EACCES : number, boost::system::generic_category()};
}

file_info::kind kind_for(std::uint32_t mode) {
    switch (mode & S_IFMT) {
    case S_IFREG:
        return file_info::kind::file;
    case S_IFDIR:
        return file_info::kind::folder;
    case S_IFLNK:
        return file_info::kind::link;
    default:
        return file_info::kind::other;
    }
}

std::optional<file_info> take_info(std::string_view& bytes) {
    protocol::file_entry entry;
    if (!protocol::take_all(bytes, entry.fields())) {
        return std::nullopt;
    }
    const std::chrono::microseconds modified{
        std::clamp<std::int64_t>(static_cast<std::int64_t>(entry.modified_us), INT64_MIN / 1000, INT64_MAX / 1000)};
    return file_info{std::move(entry.name),
                     kind_for(entry.mode),
                     entry.size,
                     std::filesystem::perms{entry.mode & 07777U},
                     std::chrono::system_clock::time_point{modified},
                     std::move(entry.target)};
}

/// False if the output is malformed.
bool decode(const std::string& name, std::string output, file_report& report) {
    std::string_view rest = output;
    if (name == "list_files") {
        while (auto info = rest.empty() ? std::nullopt : take_info(rest)) {
            report.entries.push_back(*std::move(info));
        }
        return rest.empty();
    }
    if (name == "read_file" || name == "stat_file") {
        auto info = take_info(rest);
        if (!info) {
            return false;
        }
        report.info = *std::move(info);
    }
    report.data = std::move(output.erase(0, output.size() - rest.size()));
    return true;
}

/// Moves a tree between the host's disk and a job's stream, beside the job's own coroutine.
class tree_mover {
public:
    tree_mover(const executor& strand, shared_event job_wake, const tree_end& end)
        : end_(end), job_wake_(std::move(job_wake)), wake_(strand), stopped_(strand) {}

    void notify() { wake_.notify(); }
    [[nodiscard]] bool failed() const { return failed_; }

    awaitable<void> send(execution& job) {
        auto& from = *end_.from;
        auto& input = job.pending_input();
        std::string part;
        const std::function<void()> pack = [&] { part = from.next(part_size); };
        for (std::uint64_t queued = 0; !from.done() && !failed_ && !input.abandoned();) {
            co_await step(pack);
            failed_ = from.error() != 0;
            while (input.sent() < queued && !input.abandoned()) {
                co_await wake_.wait();
            }
            queued = input.append(std::exchange(part, {}));
            job_wake_->notify();
        }
        input.close();
        stop();
    }

    awaitable<void> receive(execution& job) {
        auto& into = *end_.into;
        std::vector<chunk> parts;
        const std::function<void()> unpack = [&] {
            std::ranges::for_each(parts, [&](const chunk& part) { into.feed(part.data); });
        };
        for (bool last = false; !last && !failed_;) {
            last = job_over_;
            parts.clear();
            while (auto next = job.pending_output().pop()) {
                if (next->stream == stream::out) {
                    parts.push_back(*std::move(next));
                }
            }
            job_wake_->notify();
            if (!parts.empty()) {
                co_await step(unpack);
                failed_ = into.error() != 0;
            } else if (!last) {
                co_await wake_.wait();
            }
        }
        stop();
    }

    awaitable<void> finish() {
        job_over_ = true;
        wake_.notify();
        while (!done_) {
            co_await stopped_.wait();
        }
    }

private:
    awaitable<void> step(const std::function<void()>& work) {
        return offload([this, &work] { end_.within(work); }, effort::bulk);
    }

    void stop() {
        done_ = true;
        job_wake_->notify();
        stopped_.notify();
    }

    const tree_end& end_;
    shared_event job_wake_;
    event wake_;
    event stopped_;
    bool failed_ = false;
    bool job_over_ = false;
    bool done_ = false;
};

/// Gives how it went on the host.
awaitable<file_outcome> move_tree(channel& link, request::settings job, const tree_end& end, shared_event wake,
                                  execution::plan how, result& outcome) {
    const auto strand = co_await asio::this_coro::executor;
    const bool inwards = end.from != nullptr;
    // The guest is not told the host's path.
    if (job.argv[0].starts_with("copy_")) {
        job.argv.pop_back();
    }
    job.streams_input = inwards;
    if (!inwards) {
        job.output_limit = output_allowance;
        job.on_overflow = overflow::keep_ends;
    }

    tree_mover mover{strand, wake, end};
    how.streaming = !inwards;
    how.cancelled = [&mover, outer = std::move(how.cancelled)] { return mover.failed() || outer(); };
    how.on_progress = [&mover, outer = std::move(how.on_progress)] {
        mover.notify();
        outer();
    };
    execution running{job, std::move(wake), std::move(how)};
    spawn(strand, inwards ? mover.send(running) : mover.receive(running));
    std::exception_ptr thrown;
    try {
        co_await running.run(link, outcome);
    } catch (const std::exception&) {
        thrown = std::current_exception();
    }
    co_await mover.finish();
    if (thrown) {
        std::rethrow_exception(thrown);
    }

    const auto& tree = inwards ? static_cast<const filetree::tree_stream&>(*end.from) : *end.into;
    file_outcome done;
    done.report.skipped = tree.skipped();
    if (tree.error() != 0 || (outcome.succeeded() && !tree.done())) {
        done.error = code_for(tree.error() != 0 ? tree.error() : EPROTO);
        done.report.error = "on the host, " + (tree.error() != 0 ? one_line(tree.fault()) : "the tree was cut off");
    }
    co_return done;
}

void add_guest_side(file_outcome& done, const request::settings& job, bool streamed_out, result& outcome) {
    const auto fail = [&](error_code error, const std::string& cause) {
        done.error = error;
        done.report.error = quote(job.argv[1]) + ": " + cause;
    };
    if (outcome.status == status::cancelled) {
        fail(asio::error::operation_aborted, "cancelled");
    } else if (outcome.status == status::timed_out) {
        fail(code_for(ETIMEDOUT), "not done within " + to_text(job.timeout));
    } else if (outcome.out.total_bytes > job.output_limit && !streamed_out) {
        fail(code_for(EFBIG), "the answer is over the limit of " + std::to_string(job.output_limit) + " bytes");
    } else if (outcome.status != status::exited) {
        fail(code_for(outcome.oom_killed ? ENOMEM : EINTR), "the process that worked on it was killed");
    } else if (outcome.exit_code != 0) {
        done.error = code_for(outcome.exit_code.value_or(EIO));
        done.report.error = one_line(outcome.err.data);
    } else if (!streamed_out && !decode(job.argv[0], std::move(outcome.out.data), done.report)) {
        fail(code_for(EPROTO), "the guest's answer is malformed");
    }
}

} // namespace

void warn_of_skipped(result& outcome, const std::vector<std::string>& paths) {
    if (!paths.empty()) {
        add_warning(outcome, "FIFOs, sockets and devices are not copied: " + one_line(join(paths)));
    }
}

void describe_file_job(request::settings& job, detail::file_order order, const options& limits) {
    const auto become = [&](const char* name, std::vector<std::string> operands, std::string input = {}) {
        operands.insert(operands.begin(), {name, order.path});
        describe(job, std::move(operands), std::move(input), limits);
    };
    using std::to_string;
    const auto size = to_string(order.text.size());
    switch (order.what) {
    case verb::read:
        return become("read_file", {to_string(order.first), to_string(order.second), to_string(limits.max_read_bytes)});
    case verb::write:
        return become("write_file", {size}, std::move(order.text));
    case verb::stat:
        return become("stat_file", {});
    case verb::list:
        return become("list_files", {});
    case verb::remove:
        return become("remove_file", {order.first != 0 ? "recursive" : "alone"});
    case verb::copy_in:
        return become("copy_in", {order.text});
    case verb::copy_out:
        return become("copy_out", {order.text});
    }
}

void describe_edit(request::settings& job, std::string path, const std::string& old_text, const std::string& new_text,
                   bool all, const options& limits) {
    describe(job,
             {"edit_file", std::move(path), all ? "all" : "once", std::to_string(old_text.size()),
              std::to_string(limits.max_read_bytes)},
             old_text + new_text, limits);
}

awaitable<file_outcome> perform_file_job(channel& link, const request::settings& job, const options& limits,
                                         shared_event wake, execution::plan how, result& outcome, const tree_end* end) {
    how.base.on_files = true;
    how.base.cwd = job.cwd;
    how.keep_container = true;
    std::optional<filetree::tree_packer> packer;
    std::optional<filetree::tree_unpacker> unpacker;
    const tree_end copy{job.argv[0] == "copy_in" ? &packer.emplace(job.argv[2]) : nullptr,
                        job.argv[0] == "copy_out"
                            ? &unpacker.emplace(job.argv[2], limits.max_copy_bytes, limits.max_copy_entries)
                            : nullptr};
    end = packer || unpacker ? &copy : end;
    file_outcome done;
    if (end != nullptr) {
        done = co_await move_tree(link, job, *end, std::move(wake), std::move(how), outcome);
    } else {
        execution running{job, std::move(wake), std::move(how)};
        co_await running.run(link, outcome);
    }
    if (!done.error) {
        add_guest_side(done, job, end != nullptr && end->into != nullptr, outcome);
    }
    if (done.error) {
        done.report.error.insert(0, job.argv[0] + ' ');
    }
    outcome.out.data.clear();
    outcome.err.data.clear();
    co_return done;
}

} // namespace cofferdam
