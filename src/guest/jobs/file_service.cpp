#include "guest/jobs/file_service.hpp"

#include "filetree/scan.hpp"
#include "filetree/tree_stream.hpp"
#include "guest/posix.hpp"

#include <algorithm>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace cofferdam::guest {
namespace {

constexpr std::size_t block_size = 256UL << 10U;

/// Calls `take` with each part of at most `most` bytes, until it gives false. False on any failure.
template <class Take>
bool for_each_part(int fd, std::uint64_t most, Take take) {
    const auto block = std::make_unique_for_overwrite<char[]>(block_size);
    while (most > 0) {
        const auto size = ::read(fd, block.get(), std::min<std::uint64_t>(block_size, most));
        if (size <= 0) {
            return size == 0;
        }
        most -= static_cast<std::uint64_t>(size);
        if (!take(std::string_view{block.get(), static_cast<std::size_t>(size)})) {
            return false;
        }
    }
    return true;
}

bool read_into(std::string& text, int fd, std::uint64_t most) {
    return for_each_part(fd, most, [&](std::string_view part) { return !text.append(part).empty(); });
}

std::string encode(const std::string& name, const struct stat& status, std::string target = {}) {
    const auto modified = (status.st_mtim.tv_sec * 1'000'000) + (status.st_mtim.tv_nsec / 1000);
    protocol::file_entry entry{name, status.st_mode, static_cast<std::uint64_t>(status.st_size),
                               static_cast<std::uint64_t>(modified), std::move(target)};
    std::string bytes;
    protocol::put_all(bytes, entry.fields());
    return bytes;
}

/// The last may point at nothing.
std::string behind_links(std::string path) {
    for (int left = 40; left > 0; --left) {
        const auto target = link_target(AT_FDCWD, path);
        if (target.empty()) {
            break;
        }
        path.erase(target.starts_with('/') ? 0 : path.rfind('/') + 1).append(target);
    }
    return path;
}

/// Each operation gives its exit code.
class operation {
public:
    explicit operation(std::vector<std::string> argv) : argv_(std::move(argv)) { argv_.resize(5); }

    int run() {
        using verb = std::pair<std::string_view, int (operation::*)()>;
        for (const auto& [name, action] :
             {verb{"read_file", &operation::read}, verb{"write_file", &operation::write},
              verb{"edit_file", &operation::edit}, verb{"stat_file", &operation::look},
              verb{"list_files", &operation::list}, verb{"remove_file", &operation::remove},
              verb{"copy_in", &operation::copy_in}, verb{"copy_out", &operation::copy_out},
              verb{"mark_changes", &operation::mark_changes}, verb{"take_changes", &operation::take_changes},
              verb{"give_changes", &operation::give_changes}}) {
            if (name == argv_[0]) {
                return (this->*action)();
            }
        }
        return fail(ENOSYS);
    }

private:
    [[nodiscard]] const std::string& path() const { return argv_[1]; }
    [[nodiscard]] std::string name() const { return path().substr(path().rfind('/') + 1); }
    [[nodiscard]] std::uint64_t number(std::size_t at) const { return leading_number(argv_[at]).value_or(0); }

    [[nodiscard]] int fail(int error = errno, const std::string& cause = {}) const {
        write_all(STDERR_FILENO, '\'' + path() + "': " + (cause.empty() ? std::strerror(error) : cause));
        return error;
    }

    static int conclude(const filetree::tree_stream& tree) {
        write_all(STDERR_FILENO, tree.fault());
        return tree.error();
    }

    [[nodiscard]] int require_regular(const struct stat& status) const {
        if (S_ISDIR(status.st_mode)) {
            return fail(EISDIR);
        }
        return S_ISREG(status.st_mode) ? 0 : fail(EINVAL, "not a regular file");
    }

    int open_regular(descriptor& file, struct stat& status) const {
        file = descriptor{::open(path().c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY)};
        return file && ::fstat(file.get(), &status) == 0 ? require_regular(status) : fail();
    }

    [[nodiscard]] int too_large(std::uint64_t most) const {
        return fail(EFBIG, "over the limit of " + std::to_string(most) + " bytes");
    }

    int read() {
        descriptor file;
        struct stat status{};
        if (const int error = open_regular(file, status)) {
            return error;
        }
        const auto offset = std::min<std::uint64_t>(number(2), INT64_MAX / 2);
        const auto size = static_cast<std::uint64_t>(status.st_size);
        auto allowed = number(4);
        if (std::min(number(3), size - std::min(size, offset)) > allowed) {
            return too_large(allowed);
        }
        // The size is no bound: a file may grow, and those of /proc have none.
        auto header = encode(name(), status);
        const auto send = [&](std::string_view part) {
            errno = EFBIG;
            return part.size() <= std::exchange(allowed, allowed - part.size()) &&
                   write_all(STDOUT_FILENO, std::exchange(header, {})) && write_all(STDOUT_FILENO, part);
        };
        // A seek fails only beyond the largest file.
        const bool past_end = ::lseek(file.get(), static_cast<off_t>(offset), SEEK_SET) < 0 && offset > 0;
        return (past_end || for_each_part(file.get(), number(3), send)) && send({}) ? 0 : fail();
    }

    /// As an editor saves: through a link, and keeping the mode. `fill` writes the content.
    template <class Fill>
    [[nodiscard]] int replace(Fill fill) const {
        struct stat old{};
        const bool exists = ::stat(path().c_str(), &old) == 0;
        if (const int error = exists ? require_regular(old) : 0) {
            return error;
        }
        if (exists ? ::access(path().c_str(), W_OK) != 0 : errno == ELOOP) {
            return fail();
        }
        const auto target = behind_links(path());
        if (target.ends_with('/')) {
            return fail(EISDIR);
        }
        const auto leaf = target.rfind('/') + 1;
        const auto folder = make_folders(leaf == 0 ? "." : target.substr(0, leaf));
        if (!folder) {
            return fail();
        }
        staged_file staged{folder, 0666};
        const int fd = staged.file().get();
        return fd >= 0 && (!exists || ::fchmod(fd, old.st_mode & 0777U) == 0) && fill(fd) &&
                       staged.commit(target.substr(leaf))
                   ? 0
                   : fail();
    }

    int write() {
        return replace([&](int fd) {
            auto left = number(2);
            const auto pass = [&](std::string_view part) { return left -= part.size(), write_all(fd, part); };
            errno = EIO; // If the input ends early.
            return for_each_part(STDIN_FILENO, left, pass) && left == 0;
        });
    }

    /// Edits take turns, from other containers too. The one before has put another file at the path.
    int open_for_edit(descriptor& file, struct stat& status) const {
        for (;;) {
            if (const int error = open_regular(file, status)) {
                return error;
            }
            if (struct stat now{}; ::flock(file.get(), LOCK_EX) != 0 ||
                                   (::stat(path().c_str(), &now) == 0 && now.st_ino == status.st_ino)) {
                return 0;
            }
        }
    }

    int edit() {
        descriptor file;
        struct stat status{};
        if (const int error = open_for_edit(file, status)) {
            return error;
        }
        std::string text;
        std::string wanted;
        std::string replacement;
        if (static_cast<std::uint64_t>(status.st_size) > number(4)) {
            return too_large(number(4));
        }
        if (!read_into(text, file.get(), UINT64_MAX) || !read_into(wanted, STDIN_FILENO, number(3)) ||
            !read_into(replacement, STDIN_FILENO, UINT64_MAX)) {
            return fail();
        }
        const auto first = wanted.empty() ? std::string::npos : text.find(wanted);
        if (first == std::string::npos) {
            return fail(EINVAL, "the text to replace is not in the file; it must match exactly, white space too");
        }
        if (argv_[2] != "all" && text.find(wanted, first + 1) != std::string::npos) {
            return fail(EINVAL, "the text to replace is in the file more than once; give more of its surroundings");
        }
        std::size_t count = 0;
        const int error = replace([&](int fd) {
            std::string_view rest = text;
            for (auto at = first; at != std::string::npos; at = rest.find(wanted), ++count) {
                if (!write_all(fd, rest.substr(0, at)) || !write_all(fd, replacement)) {
                    return false;
                }
                rest.remove_prefix(at + wanted.size());
            }
            return write_all(fd, rest);
        });
        write_all(STDOUT_FILENO, std::to_string(count));
        return error;
    }

    /// Empty if it cannot be looked at.
    static std::string entry_for(int folder, const std::string& where, const std::string& called) {
        struct stat status{};
        if (::fstatat(folder, where.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
            return {};
        }
        return encode(called, status, S_ISLNK(status.st_mode) ? link_target(folder, where) : "");
    }

    int look() {
        const auto entry = entry_for(AT_FDCWD, path(), name());
        return !entry.empty() && write_all(STDOUT_FILENO, entry) ? 0 : fail();
    }

    int list() {
        const descriptor folder{::open(path().c_str(), O_RDONLY | O_DIRECTORY)};
        auto names = folder ? list_folder(folder) : std::nullopt;
        if (!names) {
            return fail();
        }
        std::ranges::sort(*names, {}, &folder_entry::name);
        std::string all;
        for (const auto& one : *names) {
            const auto entry = entry_for(folder.get(), one.name, one.name);
            if (entry.empty() && errno != ENOENT) {
                return fail();
            }
            all += entry;
        }
        return write_all(STDOUT_FILENO, all) ? 0 : fail();
    }

    int remove() {
        // With a slash at its end, a link to a folder would be followed.
        const auto target = path().substr(0, path().find_last_not_of('/') + 1);
        if (const auto leaf = target.substr(target.rfind('/') + 1); leaf.empty() || leaf == "." || leaf == "..") {
            return fail(EINVAL, "it must be removed by its own name");
        }
        if (::unlink(target.c_str()) == 0) {
            return 0;
        }
        if (errno != EISDIR) {
            return fail();
        }
        if (::rmdir(target.c_str()) == 0) {
            return 0;
        }
        if (errno != ENOTEMPTY || argv_[2] != "recursive") {
            return fail();
        }
        ::chmod(target.c_str(), S_IRWXU);
        const descriptor folder{::open(target.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW)};
        return folder && empty_folder(folder, {}) && ::rmdir(target.c_str()) == 0 ? 0 : fail();
    }

    [[nodiscard]] int unpack(filetree::tree_unpacker tree) const {
        for_each_part(STDIN_FILENO, UINT64_MAX, [&](std::string_view part) { return tree.feed(part); });
        return tree.done() || tree.error() != 0 ? conclude(tree) : fail(EIO, "the copy was cut off");
    }

    [[nodiscard]] int pack(filetree::tree_packer tree) const {
        while (!tree.done() && tree.error() == 0) {
            if (!write_all(STDOUT_FILENO, tree.next(block_size))) {
                return fail();
            }
        }
        return conclude(tree);
    }

    int copy_in() { return unpack(filetree::tree_unpacker{path()}); }
    int copy_out() { return pack(filetree::tree_packer{path()}); }

    int mark_changes() {
        // A command may have closed the workspace itself, which is this process's folder.
        if (::access(".", R_OK | X_OK) != 0) {
            ::chmod("/proc/self/cwd", 0755);
        }
        const auto root = open_for_reading(path());
        if (!root) {
            return fail();
        }
        std::string records;
        bool written = true;
        filetree::scan_tree(root, number(2), true, [&](const auto& entry, const auto& found, auto limit) {
            filetree::append_scan_record(records, entry, found, limit);
            if (records.size() >= protocol::max_payload) {
                written = written && write_all(STDOUT_FILENO, std::exchange(records, {}));
            }
        });
        return written && write_all(STDOUT_FILENO, records) ? 0 : fail();
    }

    int take_changes() {
        const auto root = open_for_reading(path());
        const int error = unpack({path(), root, UINT64_MAX, UINT64_MAX});
        return error != 0 ? error : mark_changes();
    }

    int give_changes() {
        std::string paths;
        if (!read_into(paths, STDIN_FILENO, UINT64_MAX)) {
            return fail();
        }
        std::set<std::string> wanted;
        for (const auto one : split(paths, '\0')) {
            wanted.emplace(one);
        }
        wanted.erase("");
        const auto root = open_for_reading(path());
        return pack({path(), root, wanted});
    }

    std::vector<std::string> argv_;
};

} // namespace

int serve_files(const std::vector<std::string>& argv, const std::string& cwd) {
    // A write beyond the limit then fails, and can be told of.
    std::ignore = std::signal(SIGXFSZ, SIG_IGN);
    if (!cwd.empty() && ::chdir(cwd.c_str()) != 0 && !argv.at(1).starts_with('/')) {
        const int error = errno;
        write_all(STDERR_FILENO, describe("from '" + cwd + '\'', error));
        return error;
    }
    return operation{argv}.run();
}

} // namespace cofferdam::guest
