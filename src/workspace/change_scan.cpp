#include "workspace/change_scan.hpp"

#include "base/digest.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"

#include <algorithm>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

/// Less than this is quicker read again by the next sync than waited for.
constexpr std::uint64_t worth_a_tick = 256UL << 10U;

class walk {
public:
    struct suspect {
        std::string path;
        struct stat status;
    };

    walk(cursor& tree, const record_map& records, const workspace_options& most, bool running)
        : tree_(tree), records_(records), running_(running), most_entries_(most.entries), tally_(most) {
        present.reserve(records.size());
    }

    /// The folder at `path_`, whose entries have this depth.
    void visit(std::size_t depth) {
        const auto* folder = tree_.folder(path_);
        if (folder == nullptr) {
            return;
        }
        const auto entries = list_folder(*folder, std::max(most_entries_, most_entries_ + 1));
        if (!entries) {
            throw_errno("list", path_);
        }
        const int fd = folder->get();
        const auto own_size = path_.size();
        for (const auto& entry : *entries) {
            path_.append(own_size > 0 ? "/" : "").append(entry.name);
            if (struct stat status{}; ::fstatat(fd, entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
                note(status, depth);
            } else if (errno != ENOENT) {
                throw_errno("look at", path_);
            }
            path_.resize(own_size);
        }
    }

    std::vector<suspect> suspects;
    std::vector<const std::string*> present; ///< The records that have an entry on disk.
    std::vector<std::string> skipped;

private:
    [[nodiscard]] bool vouches(const record& known, const stamp& now) const {
        return known.seen == now || (running_ && known.provisional == now);
    }

    void note(const struct stat& status, std::size_t depth) {
        const auto kind = kind_of(status);
        tally_.add(path_, depth, kind == store::kind::folder ? 0 : static_cast<std::uint64_t>(status.st_size));
        if (!kind) {
            skipped.push_back(path_);
            return;
        }
        const auto known = records_.find(path_);
        if (known != records_.end()) {
            present.push_back(&known->first);
        }
        if (known == records_.end() || !vouches(known->second, stamp::of(status)) || known->second.entry.type != kind) {
            suspects.push_back({path_, status});
        }
        if (kind == store::kind::folder) {
            visit(depth + 1);
        }
    }

    cursor& tree_;
    const record_map& records_;
    bool running_;
    std::size_t most_entries_;
    limit_counter tally_;
    std::string path_;
};

std::uint64_t time_for_reading(const std::vector<walk::suspect>& suspects, const descriptor& clock) {
    const auto now = file_system_now(clock);
    std::uint64_t recent_bytes = 0;
    for (const auto& one : suspects) {
        const auto seen = stamp::of(one.status);
        recent_bytes += seen.changed == now ? seen.size : 0;
    }
    return recent_bytes >= worth_a_tick ? file_system_time_after(clock, now) : now;
}

/// Content is shared among tenants by its hash, so what is stored must have that hash.
void add_content(store::transaction& change, cursor& tree, const std::string& path, const store::entry& entry) {
    struct stat status{};
    const auto file = tree.open_file(path, status);
    std::string block(std::min<std::uint64_t>(entry.size, 256UL << 10U), '\0');
    sha256 digest;
    auto left = entry.size;
    change.add_content(entry.content, [&] {
        const auto part = read_part(file, std::span{block}.first(std::min<std::uint64_t>(left, block.size())), path);
        digest.add(part);
        left -= part.size();
        return part;
    });
    if (digest.finish() != entry.content) {
        throw std::runtime_error{quote(path) + " changed while it was read"};
    }
}

} // namespace

void limit_counter::add(std::string_view path, std::size_t depth, std::uint64_t bytes) {
    const auto refuse = [&](std::uint64_t most, std::string_view unit) {
        throw failure{errc::invalid_request, "the workspace is over its limit of " + std::to_string(most) + ' ' +
                                                 std::string{unit} + ", at " + quote(path)};
    };
    if (depth > most_.depth) {
        refuse(most_.depth, "levels of depth");
    }
    if (++entries_ > most_.entries) {
        refuse(most_.entries, "files, folders and links");
    }
    if (bytes > most_.bytes - bytes_) {
        refuse(most_.bytes, "bytes");
    }
    bytes_ += bytes;
}

survey take_survey(cursor& tree, const record_map& records, const workspace_options& most, const descriptor* clock,
                   bool running) {
    survey found;
    if (struct stat status{}; ::fstat(tree.folder("")->get(), &status) == 0) {
        found.root = stamp::of(status);
    }
    walk seen{tree, records, most, running};
    seen.visit(1);

    const auto now = clock != nullptr && !seen.suspects.empty() ? time_for_reading(seen.suspects, *clock) : 0;
    for (auto& [path, status] : seen.suspects) {
        auto current = tree.examine(path, status, now);
        if (running) {
            current.provisional = std::exchange(current.seen, {});
        }
        const auto known = records.find(path);
        auto& list = known != records.end() && known->second.entry == current.entry ? found.touched : found.changed;
        list.insert_or_assign(std::move(path), std::move(current));
    }
    for (const auto& [path, current] : found.changed) {
        (records.contains(path) ? found.report.modified : found.report.created).push_back(path);
    }
    if (seen.present.size() != records.size()) {
        std::ranges::sort(seen.present);
        for (const auto& [path, known] : records) {
            if (!std::ranges::binary_search(seen.present, &path)) {
                found.report.deleted.push_back(path);
            }
        }
    }
    found.report.skipped = std::move(seen.skipped);
    std::ranges::sort(found.report.deleted);
    std::ranges::sort(found.report.skipped);
    return found;
}

std::string commit_survey(const survey& found, cursor& tree, store& kept, const std::string& tenant,
                          const std::string& base_revision) {
    const auto change = kept.begin(tenant, base_revision);
    for (const auto& path : found.report.deleted) {
        change->erase(path);
    }
    for (const auto& [path, current] : found.changed) {
        if (current.entry.is_file() && !change->has_content(current.entry.content)) {
            add_content(*change, tree, path, current.entry);
        }
        change->put(path, current.entry);
    }
    return change->commit();
}

} // namespace cofferdam::workspace
