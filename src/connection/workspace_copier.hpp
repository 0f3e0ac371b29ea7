#pragma once

#include "base/async_mutex.hpp"
#include "base/text.hpp"
#include "connection/change_plan.hpp"
#include "connection/file_protocol.hpp"
#include "engine/spec.hpp"

#include <cofferdam/options.hpp>

namespace cofferdam {

/// How a `workspace_copier` reaches the guest for one push or pull.
struct copy_context {
    copy_context(const options& runner_options, std::function<channel&()> channel_source, job_context job)
        : config(runner_options), open_channel(std::move(channel_source)), for_jobs(job) {}

    const options& config;
    std::function<channel&()> open_channel; ///< Called for each job.
    job_context for_jobs;
    std::optional<std::uint64_t> disk; ///< The request's limit on what it adds to the host's disk.
};

/// Whether more jobs will run in the container after a pull.
enum class pull_mode {
    keep_running, ///< Processes go on running, so a file may change while it is copied.
    last, ///< Every process is ended and the scratch folders are emptied first, so that the copy has room to run.
};

/// Keeps a host folder and one container's copy of it in step, where the engine cannot mount the folder. Only changes
/// are copied. The host folder is read and written with the rights that the commands' user would have there.
/// One push or pull runs at a time.
class workspace_copier {
public:
    /// `in_memory` says whether the engine keeps the copy in the container's memory.
    workspace_copier(const container_spec& spec, bool in_memory);

    /// Says that no push will follow the next pull, which then need not look at the host's folder again.
    void serve_one_run() { serves_one_run_ = true; }

    /// Brings the container's copy up to date. Where processes have gone on running, it first pulls what they have
    /// changed, so as to overwrite nothing, and returns the warnings of that. Throws `failure`.
    awaitable<std::vector<run_warning>> push_changes(copy_context context);

    /// Brings the container's changes to the host, and returns any warnings. For a read-only workspace
    /// any change is an error, and the next push undoes it. It ignores cancellation. Throws `errc::sync_failed`.
    awaitable<std::vector<run_warning>> pull_changes(copy_context context, pull_mode mode);

    [[nodiscard]] bool read_only() const { return read_only_; }
    /// Whether a container could keep a copy of the folder for other tenants. Ask after a push.
    [[nodiscard]] bool could_be_kept() const { return read_only_ && shows_mapped_writes_; }
    [[nodiscard]] const host_folder& folder() const { return folder_; }
    /// The size of the container's copy.
    [[nodiscard]] tree_size size() const { return size_of(container_stamps_, 1); }

private:
    /// What one attempt at a pull could not do.
    struct pull_report {
        std::string job_error;                     ///< Why a job failed. Another attempt may succeed.
        std::map<std::string, std::string> failed; ///< Paths that did not come back, each with the reason.
        bool held_back_deletions = false;
        std::vector<std::string> kept_host_version; ///< The paths that the command has deleted in vain.
        std::string conflict_tag = random_name(8);
        std::map<std::string, std::string> conflicts; ///< See `tree_unpacker`.
        std::vector<std::string> special_files;
        path_set hard_links;
        std::set<ino_t> linked_inodes; ///< The host's files with several names, of which this pull has changed one.
        std::map<std::string, int> not_applied; ///< See `tree_unpacker`.
        std::uint64_t bytes_left = 0;           ///< Of `max_copy_bytes`.
    };

    awaitable<filetree::tree_scan> scan_host(const copy_context& context);
    /// Sends the paths in `unconfirmed_`, and records both sides' stamps.
    awaitable<void> send_changes(const copy_context& context, filetree::stamp_map on_host);
    [[nodiscard]] copy_limits limits_for(const copy_context& context, std::size_t entries, std::uint64_t room) const;
    awaitable<pull_report> pull(const copy_context& context, pull_mode mode);
    static std::vector<run_warning> warnings_of(const pull_report& report);
    awaitable<pull_report> try_pull(const copy_context& context, pull_mode mode);
    awaitable<void> apply(const copy_context& context, const change_plan& plan, const filetree::stamp_map& in_container,
                          pull_report& report);
    /// Makes `paths` on the host what they are in the container.
    awaitable<void> fetch(const copy_context& context, const path_set& paths, const filetree::stamp_map& in_container,
                          pull_report& report);
    [[nodiscard]] tree_transfer::step_wrapper with_user_rights() const;

    host_folder folder_;
    std::string path_in_container_; ///< Empty if the workspace is the guest's working directory.
    // The host's files are read and written with the rights of this user and group.
    std::uint32_t uid_;
    std::uint32_t gid_;
    bool read_only_;
    std::optional<std::uint64_t> memory_; ///< The container's limit, if the copy counts towards it.
    std::uint64_t copy_size_;             ///< The most that the copy can hold then.
    bool processes_running_ = false;      ///< From a push until a pull ends the processes.
    bool is_kept_; ///< Whether each run must find what a new copy would have. See `container_spec::keeps_workspace`.
    bool shows_mapped_writes_ = false;
    bool serves_one_run_ = false;
    descriptor root_;
    async_mutex mutex_;

    // The stamps of each side's files when the two sides last agreed.
    filetree::stamp_map host_stamps_;
    filetree::stamp_map container_stamps_;
    path_set unconfirmed_; ///< The paths of a push that failed. The container may have either version.
};

} // namespace cofferdam
