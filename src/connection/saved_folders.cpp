#include "connection/saved_folders.hpp"

#include "connection/file_protocol.hpp"

namespace cofferdam {
namespace {

job_spec make_folders_job(protocol::file_verb verb, std::string path) {
    job_spec job;
    job.command.file = {.verb = verb, .path = std::move(path)};
    job.timeout = std::chrono::minutes{10};
    job.output_limit = 1UL << 20U;
    job.on_overflow = overflow::stop;
    return job;
}

awaitable<std::string> run_folders_job(channel& link, job_spec job, job_context context, std::string remedy) {
    namespace system = boost::system;
    result unused;
    auto done = co_await run_file_job(link, job, context, unused);
    if (!done.error) {
        co_return std::move(done.report.data);
    }
    const bool lacks_room = done.error == system::errc::file_too_large ||
                            done.error == system::errc::not_enough_memory ||
                            done.error == system::errc::no_space_on_device;
    context.op.throw_if_cancelled();
    throw std::runtime_error{done.report.error + (lacks_room ? "; " + remedy : "")};
}

awaitable<std::string> save_folders(channel& link, job_context context, const options& config, protocol::file_verb verb,
                                    std::string left_out) {
    auto job = make_folders_job(verb, std::move(left_out));
    job.output_limit = config.max_copy_bytes;
    try {
        co_return co_await run_folders_job(link, job, context, "options::max_copy_bytes and the memory limit apply");
    } catch (const failure& cause) {
        // At the pids limit the job does not start, which is a failure of the fork or the snapshot.
        if (cause.code() == errc::start_failed) {
            throw std::runtime_error{cause.what()};
        }
        throw;
    }
}

/// Throws a failure like `on_failure`, with the cause after its text.
awaitable<void> restore_folders(channel& link, job_spec job, job_context context, std::string remedy,
                                failure on_failure) {
    try {
        co_await run_folders_job(link, job, context, remedy);
    } catch (const failure&) {
        throw;
    } catch (const std::exception& thrown) {
        throw failure{on_failure.code(), on_failure.what() + std::string{thrown.what()}};
    }
}

} // namespace

awaitable<std::string> save_mounts(channel& link, job_context context, const options& config, std::string left_out) {
    return save_folders(link, context, config, protocol::file_verb::save_mounts, std::move(left_out));
}

awaitable<std::string> save_home(channel& link, job_context context, const options& config, std::string workspace) {
    return save_folders(link, context, config, protocol::file_verb::save_home, std::move(workspace));
}

awaitable<void> restore_mounts(channel& link, job_context context, std::string_view saved) {
    auto job = make_folders_job(protocol::file_verb::restore_mounts, "/");
    job.input = saved;
    return restore_folders(link, std::move(job), context,
                           "a fork has its workspace in memory, so raise the memory limit", {errc::fork_failed, ""});
}

awaitable<void> restore_home(channel& link, job_context context, const container_spec& spec) {
    return restore_folders(
        link, make_folders_job(protocol::file_verb::restore_home, spec.workspace ? spec.workspace_mount : ""), context,
        "raise scratch_size or the memory limit",
        {errc::start_failed, "the snapshot's home folder was not restored: "});
}

} // namespace cofferdam
