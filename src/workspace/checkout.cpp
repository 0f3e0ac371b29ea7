#include "workspace/checkout.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "engine/spec.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <cstdio>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

bool is_folder(const store::entry& entry) {
    return entry.type == store::kind::folder;
}

} // namespace

void give_to_commands(const descriptor& folder, const char* name, std::string_view path) {
    if (::geteuid() == 0 && ::fchownat(folder.get(), name, default_user, default_user, AT_SYMLINK_NOFOLLOW) != 0) {
        throw_errno("change the owner of", path);
    }
}

std::vector<std::string> checkout::apply(const store::tree& wanted) {
    if (::unlinkat(plan_.staging->get(), plan_.staged_name.c_str(), 0) != 0) {
        ::unlinkat(plan_.staging->get(), plan_.staged_name.c_str(), AT_REMOVEDIR);
    }
    remove_unwanted(wanted);
    std::vector<std::string> conflicts;
    for (const auto& [path, entry] : wanted) {
        if (!bring(path, entry)) {
            conflicts.push_back(path);
        }
        // With no stamp, so the next sync reads whatever is there.
        if (const auto old = known_.records().find(path); old == known_.records().end() || old->second.entry != entry) {
            known_.put(path, {entry, {}});
        }
    }
    take_stamps();
    return conflicts;
}

void checkout::recover(const record_map& goal) {
    std::vector<std::string> removed;
    for (const auto& [path, old] : known_.records()) {
        if (const auto wanted = goal.find(path);
            (wanted == goal.end() || wanted->second.entry != old.entry) && !tree_.look(path)) {
            removed.push_back(path);
        }
    }
    for (const auto& path : removed) {
        known_.erase(path);
    }
    for (const auto& [path, wanted] : goal) {
        if (const auto old = known_.records().find(path);
            old != known_.records().end() && old->second.entry == wanted.entry) {
            continue;
        }
        if (const auto status = tree_.look(path); status && holds(path, *status, wanted)) {
            known_.put(path, wanted);
        }
    }
}

bool checkout::holds(const std::string& path, const struct stat& status, const record& expected) {
    if (kind_of(status) != expected.entry.type) {
        return false;
    }
    return is_folder(expected.entry) || stamp::of(status) == expected.seen ||
           (stamp::of(status).size == expected.entry.size && tree_.examine(path, status, 0).entry == expected.entry);
}

void checkout::remove_unwanted(const store::tree& wanted) {
    std::vector<std::string> paths;
    for (const auto& [path, old] : known_.records()) {
        const auto kept = wanted.find(path);
        if (kept == wanted.end() || is_folder(kept->second) != is_folder(old.entry)) {
            paths.push_back(path);
        }
    }
    // So a folder's entries come before it.
    std::ranges::sort(paths, std::greater{});
    for (const auto& path : paths) {
        const auto& old = known_.records().at(path);
        if (const auto status = tree_.look(path); status && holds(path, *status, old)) {
            if (is_folder(old.entry)) {
                tree_.forget();
            }
            const auto& above = *tree_.parent(path);
            const auto remove = [&] {
                return ::unlinkat(above.get(), leaf_of(path), is_folder(old.entry) ? AT_REMOVEDIR : 0) == 0 ||
                       errno == ENOTEMPTY;
            };
            if (!remove() && !(tree_.unlock(above) && remove())) {
                throw_errno("remove", path);
            }
        }
        known_.erase(path);
    }
}

bool checkout::bring(const std::string& path, const store::entry& entry) {
    const auto found = known_.records().find(path);
    const auto* old = found != known_.records().end() ? &found->second : nullptr;
    const bool same_in_store = old != nullptr && old->entry == entry;
    const auto status = tree_.look(path);
    if (same_in_store && (status || plan_.keep_deletions)) {
        return !plan_.distrust_disk || (status && holds(path, *status, *old));
    }
    if (status && (old == nullptr || !holds(path, *status, *old))) {
        return holds(path, *status, {entry, {}});
    }
    if (!make_parents(path)) {
        return same_in_store && !plan_.distrust_disk;
    }
    write(path, entry);
    return true;
}

bool checkout::make_parents(const std::string& path) {
    if (tree_.parent(path) != nullptr) {
        return true;
    }
    const std::string above{parent_of(path)};
    if (tree_.look(above) || !make_parents(above)) {
        return false;
    }
    write(above, {store::kind::folder, 0, {}});
    return true;
}

void checkout::stage(const std::string& path, const store::entry& entry) {
    const int staging = plan_.staging->get();
    const char* name = plan_.staged_name.c_str();
    if (!entry.is_file()) {
        if ((is_folder(entry) ? ::mkdirat(staging, name, 0777) : ::symlinkat(entry.content.c_str(), staging, name)) !=
            0) {
            throw_errno("make", path);
        }
        return;
    }
    const mode_t mode = entry.type == store::kind::executable ? 0777 : 0666;
    const descriptor file{::openat(staging, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
    if (!file) {
        throw_errno("make", path);
    }
    sha256 digest;
    kept_.read_content(entry.content, [&](std::string_view part) {
        digest.add(part);
        write_whole(file, part, path);
    });
    if (digest.finish() != entry.content) {
        throw std::runtime_error{"the store's content for " + quote(path) + " is damaged or missing"};
    }
}

void checkout::write(const std::string& path, const store::entry& entry) {
    stage(path, entry);
    if (plan_.for_commands) {
        give_to_commands(*plan_.staging, plan_.staged_name.c_str(), path);
    }
    const auto* above = tree_.parent(path);
    const auto place = [&] {
        return ::renameat(plan_.staging->get(), plan_.staged_name.c_str(), above->get(), leaf_of(path)) == 0;
    };
    if (above == nullptr || (!place() && !(tree_.unlock(*above) && place()))) {
        throw_errno("write", path);
    }
    written_.insert(path);
}

void checkout::take_stamps() {
    // Folders too, since theirs tell the next hydration that nothing is missing.
    for (const auto& [path, one] : known_.records()) {
        if (is_folder(one.entry)) {
            written_.insert(path);
        }
    }
    std::vector<std::pair<const std::string*, stamp>> stamps;
    std::uint64_t newest = 0;
    for (const auto& path : written_) {
        const auto status = tree_.look(path);
        stamps.emplace_back(&path, status ? stamp::of(*status) : stamp{});
        newest = std::max(newest, stamps.back().second.changed);
    }
    const auto now = file_system_time_after(*plan_.staging, newest);
    for (const auto& [path, seen] : stamps) {
        const auto one = known_.records().find(*path);
        if (one != known_.records().end() && seen != one->second.seen) {
            known_.put(*path, {one->second.entry, seen.changed < now ? seen : stamp{}});
        }
    }
    if (struct stat status{}; ::fstat(tree_.folder("")->get(), &status) == 0) {
        known_.head.root = stamp::of(status);
    }
}

} // namespace cofferdam::workspace
