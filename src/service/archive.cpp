#include "service/archive.hpp"

#include "base/text.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

namespace cofferdam::service {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_archive_entries = 100'000;

/// In the "C" locale libarchive passes names on as bytes, with a warning. In others it would normalise them.
void check_reading(archive* reader, la_ssize_t status) {
    if (status < ARCHIVE_WARN || status == ARCHIVE_RETRY) {
        const char* cause = ::archive_error_string(reader);
        throw std::invalid_argument{"the archive cannot be read: " + one_line(cause != nullptr ? cause : "it is cut")};
    }
}

/// What is done for an entry once every file and folder exists.
struct unpacked_entry {
    fs::path path;
    mode_t mode;
    timespec modified;
    std::string link_target;
};

fs::path path_within(const fs::path& folder, const char* name) {
    const fs::path relative{name != nullptr ? name : ""};
    if (relative.empty() || relative.is_absolute() || std::ranges::count(relative, fs::path{".."}) != 0) {
        throw std::invalid_argument{"the archive's entry " + quote(relative.native()) + " is not within its folder"};
    }
    return (folder / relative).lexically_normal();
}

void unpack_file(archive* reader, const fs::path& path, std::span<char> buffer, std::size_t& room) {
    const auto file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
    while (const auto size = ::archive_read_data(reader, buffer.data(), buffer.size())) {
        check_reading(reader, size < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
        if (std::cmp_greater(size, room)) {
            throw std::invalid_argument{"the archive has a sparse file"};
        }
        room -= static_cast<std::size_t>(size);
        write_whole(file, {buffer.data(), static_cast<std::size_t>(size)}, path.native());
    }
}

void finish_entry(const unpacked_entry& entry) {
    const char* path = entry.path.c_str();
    const std::array times{entry.modified, entry.modified};
    // The service must be able to read what it copies, even if it is not root.
    const mode_t for_owner = S_ISDIR(entry.mode) ? 0700U : 0400U;
    if ((!S_ISLNK(entry.mode) && ::chmod(path, (entry.mode & 0777U) | for_owner) != 0) ||
        ::utimensat(AT_FDCWD, path, times.data(), AT_SYMLINK_NOFOLLOW) != 0) {
        throw_errno("finish", entry.path.native());
    }
}

struct archive_output {
    std::string bytes;
    std::size_t limit;
};

la_ssize_t append_to_output(archive* writer, void* target, const void* data, std::size_t size) {
    auto& output = *static_cast<archive_output*>(target);
    try {
        if (size <= output.limit - output.bytes.size()) {
            output.bytes.append(static_cast<const char*>(data), size);
            return static_cast<la_ssize_t>(size);
        }
        ::archive_set_error(writer, EFBIG, "too large");
    } catch (const std::bad_alloc&) {
        ::archive_set_error(writer, ENOMEM, "no memory");
    }
    return -1;
}

} // namespace

void unpack_archive(std::string_view bytes, const fs::path& folder) {
    const std::unique_ptr<archive, int (*)(archive*)> reader{::archive_read_new(), ::archive_read_free};
    ::archive_read_support_format_tar(reader.get());
    check_reading(reader.get(), ::archive_read_open_memory(reader.get(), bytes.data(), bytes.size()));
    std::vector<unpacked_entry> entries;
    std::vector<char> buffer(64UL << 10U);
    auto room = bytes.size();
    std::size_t created = 0;
    archive_entry* entry = nullptr;
    for (int status = 0; (status = ::archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
        check_reading(reader.get(), status);
        const char* name = ::archive_entry_pathname(entry);
        const auto path = path_within(folder, name);
        const auto mode = ::archive_entry_mode(entry);
        const char* target = S_ISLNK(mode) ? ::archive_entry_symlink(entry) : "";
        if (!(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode)) || target == nullptr ||
            ::archive_entry_hardlink(entry) != nullptr) {
            throw std::invalid_argument{"the archive's entry " + quote(name) +
                                        " is not a file, a folder or a symbolic link"};
        }
        const bool adds_parents = fs::create_directories(path.parent_path());
        created += adds_parents ? static_cast<std::size_t>(std::ranges::count(std::string_view{name}, '/')) + 1 : 1;
        if (created > max_archive_entries) {
            throw std::invalid_argument{"the archive has over " + std::to_string(max_archive_entries) + " entries"};
        }
        if (S_ISDIR(mode)) {
            fs::create_directory(path);
        } else if (S_ISREG(mode)) {
            unpack_file(reader.get(), path, buffer, room);
        }
        // The folder itself stays private. Another kind of entry in its place fails.
        if (path != folder / "" || !S_ISDIR(mode)) {
            entries.push_back({path, mode, {::archive_entry_mtime(entry), ::archive_entry_mtime_nsec(entry)}, target});
        }
    }
    // Links come last, when every name that has something below it is a folder. So no path leads through one.
    for (const auto& made : entries) {
        if (S_ISLNK(made.mode)) {
            fs::create_symlink(made.link_target, made.path);
        }
    }
    std::ranges::for_each(entries, finish_entry);
}

std::string pack_archive(const fs::path& folder, std::size_t max_bytes) {
    archive_output output{{}, max_bytes};
    const std::unique_ptr<archive, int (*)(archive*)> writer{::archive_write_new(), ::archive_write_free};
    const auto check = [&](la_ssize_t status) {
        if (status < ARCHIVE_WARN || ::archive_errno(writer.get()) == EFBIG ||
            ::archive_errno(writer.get()) == ENOMEM) {
            throw std::system_error{std::max(::archive_errno(writer.get()), 1), std::generic_category()};
        }
    };
    ::archive_write_set_format_pax(writer.get());
    ::archive_write_set_bytes_per_block(writer.get(), 0);
    check(::archive_write_open(writer.get(), &output, nullptr, append_to_output, nullptr));
    using walker = fs::recursive_directory_iterator;
    for (const auto& found : fs::exists(folder) ? walker{folder} : walker{}) {
        const auto& path = found.path().native();
        struct stat status{};
        if (::lstat(path.c_str(), &status) != 0) {
            throw_errno("read", path);
        }
        const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry{::archive_entry_new(),
                                                                             ::archive_entry_free};
        ::archive_entry_copy_pathname(entry.get(), path.substr(folder.native().size() + 1).c_str());
        ::archive_entry_set_mode(entry.get(), status.st_mode);
        ::archive_entry_set_mtime(entry.get(), status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
        ::archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) ? status.st_size : 0);
        if (S_ISLNK(status.st_mode)) {
            ::archive_entry_copy_symlink(entry.get(), fs::read_symlink(path).c_str());
        } else {
            fs::permissions(path, S_ISDIR(status.st_mode) ? fs::perms::owner_all : fs::perms::owner_read,
                            fs::perm_options::add);
        }
        check(::archive_write_header(writer.get(), entry.get()));
        if (S_ISREG(status.st_mode)) {
            const auto file = open_file(path, O_RDONLY | O_NOFOLLOW);
            const auto next_part = parts_of(file, path, static_cast<std::uint64_t>(status.st_size));
            for (auto part = next_part(); !part.empty(); part = next_part()) {
                check(::archive_write_data(writer.get(), part.data(), part.size()));
            }
        }
    }
    check(::archive_write_close(writer.get()));
    return std::move(output.bytes);
}

} // namespace cofferdam::service
