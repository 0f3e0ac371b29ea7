#include "filetree/folder.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam {
namespace {

descriptor open_folder(const descriptor& parent, const char* name) {
    return descriptor{::openat(parent.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
}

} // namespace

folder_reader::folder_reader(const descriptor& folder)
    : folder_(folder.get()), failed_(::lseek(folder_, 0, SEEK_SET) != 0) {}

std::optional<folder_entry> folder_reader::next() {
    while (!failed_) {
        if (position_ == size_) {
            const auto size = ::getdents64(folder_, block_.data(), block_.size());
            if (size <= 0) {
                failed_ = size < 0;
                break;
            }
            position_ = 0;
            size_ = static_cast<std::size_t>(size);
        }
        const auto* entry = reinterpret_cast<const dirent64*>(block_.data() + position_);
        position_ += entry->d_reclen;
        if (const std::string_view name = entry->d_name; name != "." && name != "..") {
            return folder_entry{std::string{name}, entry->d_ino};
        }
    }
    return std::nullopt;
}

std::optional<std::vector<folder_entry>> list_folder(const descriptor& folder, std::size_t enough) {
    std::vector<folder_entry> entries;
    folder_reader reader{folder};
    for (std::optional<folder_entry> entry;
         entries.size() < std::max<std::size_t>(enough, 64) && (entry = reader.next());) {
        entries.push_back(*std::move(entry));
    }
    return reader.failed() ? std::nullopt : std::optional{std::move(entries)};
}

std::string link_target(int folder, const std::string& name) {
    std::array<char, PATH_MAX> target;
    const auto size = ::readlinkat(folder, name.c_str(), target.data(), target.size());
    return {target.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

bool empty_folder(const descriptor& root, const std::vector<folder_entry>& keep) {
    // One descriptor walks down and back up through "..", so depth costs neither descriptors nor stack.
    auto here = open_folder(root, ".");
    std::size_t depth = 0;
    bool just_entered = false;
    for (;;) {
        auto entries = list_folder(here, keep.size() + 1);
        if (!entries) {
            return false;
        }
        if (depth == 0) {
            std::erase_if(*entries, [&](const auto& entry) { return std::ranges::count(keep, entry) != 0; });
        }
        if (entries->empty()) {
            // A folder that would not go but lists nothing would be entered for ever.
            if (depth == 0 || just_entered) {
                return depth == 0;
            }
            here = open_folder(here, "..");
            --depth;
        }
        just_entered = false;
        for (const auto& entry : *entries) {
            const char* name = entry.name.c_str();
            if (::unlinkat(here.get(), name, 0) == 0 ||
                (errno == EISDIR && ::unlinkat(here.get(), name, AT_REMOVEDIR) == 0)) {
                continue;
            }
            // A mount point answers EBUSY.
            if (errno != ENOTEMPTY || ::fchmodat(here.get(), name, S_IRWXU, 0) != 0) {
                return false;
            }
            here = open_folder(here, name);
            ++depth;
            just_entered = true;
            break;
        }
    }
}

} // namespace cofferdam
