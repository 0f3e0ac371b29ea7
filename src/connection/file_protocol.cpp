#include "connection/file_protocol.hpp"

#include "base/text.hpp"

#include <sys/stat.h>

namespace cofferdam {
namespace {

using protocol::file_verb;

error_code error_code_of(int number) {
    return {number == EROFS || number == EPERM ? EACCES : number, boost::system::generic_category()};
}

file_info::kind file_kind_of(std::uint32_t mode) {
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

std::optional<file_info> take_file_info(std::string_view& bytes) {
    protocol::file_entry entry;
    if (!protocol::take_all(bytes, entry.fields())) {
        return std::nullopt;
    }
    const std::chrono::microseconds modified{
        std::clamp<std::int64_t>(static_cast<std::int64_t>(entry.modified_us), INT64_MIN / 1000, INT64_MAX / 1000)};
    return file_info{std::move(entry.name),
                     file_kind_of(entry.mode),
                     entry.size,
                     std::filesystem::perms{entry.mode & 07777U},
                     std::chrono::system_clock::time_point{modified},
                     std::move(entry.target)};
}

/// Returns false if the answer is malformed.
bool decode_file_answer(file_verb verb, std::string answer, file_report& report) {
    std::string_view rest = answer;
    if (verb == file_verb::list) {
        while (auto info = rest.empty() ? std::nullopt : take_file_info(rest)) {
            report.entries.push_back(*std::move(info));
        }
        return rest.empty();
    }
    if (verb == file_verb::read || verb == file_verb::stat) {
        auto info = take_file_info(rest);
        if (!info) {
            return false;
        }
        report.info = *std::move(info);
    }
    report.data = std::move(answer.erase(0, answer.size() - rest.size()));
    return true;
}

/// Fills in `done` from how the guest's process ended and what it wrote.
void read_guest_outcome(file_outcome& done, const job_spec& job, result& outcome) {
    const auto& request = job.command.file;
    const auto fail = [&](error_code error, const std::string& cause) {
        done.error = error;
        done.report.error = quote(request.path) + ": " + cause;
    };
    const bool stdout_is_answer = request.verb != file_verb::copy_out && request.verb != file_verb::send_changes;
    if (outcome.status == status::cancelled) {
        fail(asio::error::operation_aborted, "cancelled");
    } else if (outcome.status == status::timed_out) {
        fail(error_code_of(ETIMEDOUT), "not done within " + to_text(job.timeout));
    } else if (stdout_is_answer && outcome.out.total_bytes > job.output_limit) {
        fail(error_code_of(EFBIG), "the answer is over the limit of " + std::to_string(job.output_limit) + " bytes");
    } else if (outcome.status != status::exited && outcome.limit_hit == limit_kind::disk) {
        fail(error_code_of(EDQUOT), outcome.warning);
    } else if (outcome.status != status::exited && outcome.oom_killed) {
        fail(error_code_of(ENOMEM), "the process that worked on it was killed for lack of memory");
    } else if (outcome.status != status::exited) {
        fail(error_code_of(EINTR), "the process that worked on it was killed");
    } else if (outcome.exit_code != 0) {
        done.error = error_code_of(outcome.exit_code.value_or(EIO));
        done.report.error = one_line(outcome.err.data);
        if (outcome.exit_code == ENOSPC && !protocol::is_internal(request.verb)) {
            done.report.error += "; " + std::string{scratch_hint};
        }
    } else if (stdout_is_answer && !decode_file_answer(request.verb, std::move(outcome.out.data), done.report)) {
        fail(error_code_of(EPROTO), "the guest's answer is malformed");
    }
}

/// Completes `done`, which so far has only the host's own error, if any.
file_outcome conclude_file_job(file_outcome done, const job_spec& job, result& outcome) {
    if (!done.error) {
        read_guest_outcome(done, job, outcome);
    }
    if (done.error) {
        done.report.error.insert(0, name_of(job.command.file.verb) + ' ');
    }
    outcome.out.data.clear();
    outcome.err.data.clear();
    return done;
}

/// A file operation never costs the container unless its guest does not respond.
job_context sparing_the_container(job_context context) {
    context.stop.guest_timeout =
        std::max<std::chrono::milliseconds>(context.stop.guest_timeout, std::chrono::seconds{1});
    return context;
}

} // namespace

std::string name_of(file_verb verb) {
    constexpr std::array names{"",           "read_file",       "write_file",   "edit_file", "stat_file",
                               "list_files", "remove_file",     "copy_in",      "copy_out",  "read_file",
                               "scan",       "receive_changes", "send_changes", "saving",    "saving",
                               "restoring",  "restoring"};
    return names.at(static_cast<std::size_t>(verb));
}

awaitable<file_outcome> run_file_job(channel& link, job_spec job, job_context context, result& outcome) {
    buffered_sink sink;
    execution running{link, job, sink, sparing_the_container(context)};
    co_await running.run(outcome);
    co_return conclude_file_job({}, job, outcome);
}

awaitable<file_outcome> run_tree_job(channel& link, job_spec job, tree_transfer& transfer, job_context context,
                                     result& outcome) {
    co_await transfer.run(link, job, sparing_the_container(context), outcome);
    const auto& tree = transfer.tree();
    file_outcome done;
    done.report.skipped = tree.skipped();
    if (tree.error() != 0 || (outcome.status == status::exited && outcome.exit_code == 0 && !tree.done())) {
        done.error = error_code_of(tree.error() != 0 ? tree.error() : EPROTO);
        done.report.error =
            "on the host, " + (tree.error() != 0 ? one_line(tree.error_message()) : "the tree was cut off");
    }
    co_return conclude_file_job(std::move(done), job, outcome);
}

void warn_of_skipped(result& outcome, const std::vector<std::string>& paths) {
    if (!paths.empty()) {
        add_warning(outcome, warning_code::files_skipped,
                    "FIFOs, sockets and devices are not copied: " + one_line(join(paths)));
    }
}

} // namespace cofferdam
