#pragma once

#include "connection/change_plan.hpp"
#include "connection/file_job.hpp"
#include "engine/spec.hpp"

#include <set>

namespace cofferdam {

/// Keeps a host folder and one container's copy of it in step, where the engine cannot mount the folder. Only what has
/// changed travels. The folder is read and written with the rights that the commands' user would have there.
class workspace_copier {
public:
    /// How to reach the guest. Work that is under way is waited for.
    struct errand {
        const options& limits;
        std::function<channel&()> next_channel;
        shared_event wake;
        execution::plan how;
    };

    explicit workspace_copier(const container_spec& spec);

    /// Brings the copy up to date. Throws `failure`.
    awaitable<void> carry_in(errand given);

    /// Brings what commands have changed back; or, if the workspace is read-only, has `carry_in` undo it. It is not
    /// cancelled. With `last`, every process is ended first, and the guest's reset follows. Gives a warning, or
    /// nothing. Throws `failure`.
    awaitable<std::string> carry_out(errand given, bool last);

    [[nodiscard]] bool read_only() const { return read_only_; }

private:
    awaitable<void> await_turn(const errand& given);
    awaitable<filetree::tree_scan> mark_host(const errand& given);
    awaitable<file_outcome> fetch(const errand& given, bool last);
    static awaitable<file_outcome> perform(const errand& given, std::string verb, std::string input,
                                           const tree_end* end, bool quiesce_first = false);

    host_folder folder_;
    std::uint32_t uid_;
    std::uint32_t gid_;
    bool read_only_;
    descriptor root_;
    /// As each side was when the two last agreed.
    filetree::stamp_map on_host_;
    filetree::stamp_map in_guest_;
    std::set<std::string> in_doubt_;              ///< A `carry_in` that failed may have brought them, or not.
    std::map<std::string, int> unchanged_;        ///< By the last fetch; see `tree_unpacker`.
    std::map<std::string, std::string> left_out_; ///< By the last fetch; see `change_plan`.
    bool busy_ = false;
    watchers watchers_;
};

} // namespace cofferdam
