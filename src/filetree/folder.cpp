#include "filetree/folder.hpp"

#include <algorithm>
#include <array>
#include <climits>

#include <dirent.h>
#include <unistd.h>

namespace cofferdam {

folder_reader::folder_reader(int folder) : folder_(folder), failed_(::lseek(folder_, 0, SEEK_SET) != 0) {}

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

std::optional<std::vector<folder_entry>> list_folder(int folder, std::size_t enough) {
    std::vector<folder_entry> entries;
    folder_reader reader{folder};
    while (auto entry = reader.next()) {
        entries.push_back(*std::move(entry));
        if (entries.size() >= std::max<std::size_t>(enough, 64)) {
            break;
        }
    }
    return reader.failed() ? std::nullopt : std::optional{std::move(entries)};
}

std::string link_target(int folder, const std::string& name) {
    std::array<char, PATH_MAX> target;
    const auto size = ::readlinkat(folder, name.c_str(), target.data(), target.size());
    return {target.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

} // namespace cofferdam
