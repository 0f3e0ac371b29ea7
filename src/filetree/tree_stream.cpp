#include "filetree/tree_stream.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <utility>

#include <fcntl.h>
#include <sys/fsuid.h>

namespace cofferdam::filetree {
namespace {

using namespace protocol;

/// The mode of what is not there.
constexpr std::uint32_t nothing = S_IFMT;
constexpr std::size_t length_size = 8;
constexpr std::uint64_t longest_record = 2UL * PATH_MAX;

void put_record(std::string& out, file_entry entry) {
    std::string record;
    put_all(record, entry.fields());
    put(out, record);
}

std::uint64_t modified_us(const struct stat& status) {
    return static_cast<std::uint64_t>((status.st_mtim.tv_sec * 1'000'000) + (status.st_mtim.tv_nsec / 1000));
}

bool may_read(int folder, const std::string& name, const struct stat& status) {
    return S_ISLNK(status.st_mode) || ::faccessat(folder, name.c_str(), R_OK, AT_EACCESS) == 0;
}

bool is_plain(const std::string& name) {
    return !name.empty() && name != "." && name != ".." &&
           name.find_first_of(std::string_view{"/\0", 2}) == std::string::npos;
}

} // namespace

bool tree_stream::fail(const std::string& name, int number, const char* cause) {
    const auto below = (levels_.empty() ? "" : levels_.back().path) + name;
    error_ = number;
    fault_ = '\'' + root_ + (below.empty() ? "" : '/' + below) +
             "': " + (cause != nullptr ? cause : ::strerrordesc_np(number));
    return false;
}

bool tree_stream::enter(const std::string& name, int flags) {
    if (levels_.size() > max_depth) {
        return fail(name, EFBIG, "over 128 folders deep");
    }
    descriptor folder{
        ::openat(levels_.back().folder.get(), name.c_str(), flags | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    if (!folder) {
        return fail(name);
    }
    levels_.push_back({std::move(folder), levels_.back().path + name + '/'});
    return true;
}

descriptor tree_stream::reopen_root() const {
    return descriptor{::openat(opened_->get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
}

void tree_stream::leave() {
    levels_.pop_back();
    done_ = levels_.empty();
}

tree_packer::tree_packer(std::string path, const descriptor& root, const std::set<std::string>& changed)
    : tree_stream(std::move(path), &root) {
    for (const auto& one : changed) {
        for (std::size_t at = 0, end = 0; end != std::string::npos; at = end + 1) {
            end = one.find('/', at);
            changed_[one.substr(0, at)].insert(one.substr(at, end - at));
        }
    }
}

std::string tree_packer::next(std::size_t enough) {
    std::string out;
    out.reserve(enough + longest_record);
    while (!done() && error() == 0 && out.size() < enough) {
        if (levels_.empty()) {
            begin(out);
        } else if (left_ > 0) {
            add_content(out, enough - out.size());
        } else if (auto& names = levels_.back().left; names.empty()) {
            put_record(out, {});
            leave();
        } else {
            const auto name = std::move(names.back().name);
            names.pop_back();
            add_entry(out, name);
        }
    }
    return out;
}

bool tree_packer::begin(std::string& out) {
    levels_.push_back(
        {of_changes() ? reopen_root() : descriptor{::open(root_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}, {}});
    if (levels_.back().folder) {
        return list();
    }
    return errno == ENOTDIR ? add_file(out, AT_FDCWD, root_, 0) : fail({});
}

bool tree_packer::list() {
    if (of_changes()) {
        for (const auto& name : changed_[levels_.back().path]) {
            levels_.back().left.push_back({name});
        }
        return true;
    }
    auto names = list_folder(levels_.back().folder);
    if (!names) {
        return fail({});
    }
    levels_.back().left = *std::move(names);
    return true;
}

bool tree_packer::add_entry(std::string& out, const std::string& name) {
    const int folder = levels_.back().folder.get();
    name_ = name;
    struct stat status{};
    const bool found = ::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (of_changes() && (!found || !may_read(folder, name, status)) && (errno == ENOENT || errno == EACCES)) {
        put_record(out, {name, nothing, 0, 0, {}});
        return true;
    }
    if (!found) {
        return errno == ENOENT || fail(name);
    }
    if (S_ISREG(status.st_mode)) {
        return add_file(out, folder, name, O_NOFOLLOW);
    }
    put_record(
        out, {name, status.st_mode, 0, modified_us(status), S_ISLNK(status.st_mode) ? link_target(folder, name) : ""});
    if (S_ISDIR(status.st_mode)) {
        return enter(name, O_RDONLY) && list();
    }
    if (!S_ISLNK(status.st_mode)) {
        skip(name);
    }
    return true;
}

bool tree_packer::add_file(std::string& out, int folder, const std::string& path, int flags) {
    file_ = descriptor{::openat(folder, path.c_str(), flags | O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
    struct stat status{};
    if (!file_ || ::fstat(file_.get(), &status) != 0) {
        return fail(name_);
    }
    if (!S_ISREG(status.st_mode)) {
        return fail(name_, EINVAL, "not a regular file");
    }
    left_ = static_cast<std::uint64_t>(status.st_size);
    put_record(out, {path.substr(path.rfind('/') + 1), status.st_mode, left_, modified_us(status), {}});
    return true;
}

bool tree_packer::add_content(std::string& out, std::size_t most) {
    const auto before = out.size();
    out.resize(before + std::min<std::uint64_t>(left_, most));
    const auto size = ::read(file_.get(), &out[before], out.size() - before);
    out.resize(before + static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    left_ -= out.size() - before;
    return size > 0 || (size < 0 ? fail(name_) : fail(name_, EIO, "it shrank while it was read"));
}

bool tree_unpacker::feed(std::string_view bytes) {
    while (error() == 0 && !bytes.empty()) {
        if (done()) {
            fail({}, EPROTO, "more follows the end of the tree");
        } else if (left_ > 0) {
            take_content(bytes);
        } else {
            take_record(bytes);
        }
    }
    return error() == 0;
}

bool tree_unpacker::take_record(std::string_view& bytes) {
    const auto fill = [&](std::uint64_t size) {
        const auto part = bytes.substr(0, size - std::min(size, record_.size()));
        record_ += part;
        bytes.remove_prefix(part.size());
        return record_.size() >= size;
    };
    std::uint64_t length = 0;
    if (!fill(length_size)) {
        return true;
    }
    if (std::string_view start = record_; !take(start, length) || length > longest_record) {
        return fail({}, EPROTO, "a record of the tree is too long");
    }
    if (!fill(length_size + length)) {
        return true;
    }
    const auto entry = decode<file_entry>(std::string_view{record_}.substr(length_size));
    record_.clear();
    if (!entry || (entry->mode != 0 && !is_plain(entry->name))) {
        return fail({}, EPROTO, "a record of the tree is malformed");
    }
    return apply(*entry);
}

bool tree_unpacker::apply(const file_entry& entry) {
    if (levels_.empty() &&
        !levels_.emplace_back(level{of_changes() ? reopen_root() : make_folders(root_), {}}).folder) {
        return fail({});
    }
    if (entry.mode == 0) {
        restore(levels_.back().folder, levels_.back().entry);
        leave();
        return true;
    }
    if (entries_allowed_-- == 0 || entry.size > bytes_allowed_) {
        return fail(entry.name, EFBIG,
                    entry.size > bytes_allowed_ ? "over the limit on a copy's bytes"
                                                : "over the limit on a copy's entries");
    }
    bytes_allowed_ -= entry.size;
    name_ = entry.name;
    entry_ = entry;
    left_ = S_ISREG(entry.mode) ? entry.size : 0;
    if (place(entry)) {
        std::string_view none;
        return !file_ || take_content(none);
    }
    file_.reset();
    if (!pass_over(entry.name)) {
        return false;
    }
    if (S_ISDIR(entry.mode)) {
        levels_.push_back({descriptor{}, levels_.back().path + entry.name + '/'});
    }
    return true;
}

bool tree_unpacker::pass_over(const std::string& name, int number) {
    if (error() != 0 || !is_known_ || levels_.size() > max_depth) {
        return error() == 0 && fail(name, number != 0 ? number : EFBIG);
    }
    unchanged_.emplace(levels_.back().path + name, number);
    return true;
}

/// False with errno, which is 0 if what is there is to be kept.
bool tree_unpacker::place(const file_entry& entry) {
    if (of_changes() && !clear_for(entry)) {
        return false;
    }
    if (S_ISDIR(entry.mode)) {
        return make_folder(entry);
    }
    if (S_ISLNK(entry.mode)) {
        return make_link(entry);
    }
    if (S_ISREG(entry.mode)) {
        return static_cast<bool>(file_.emplace(levels_.back().folder, entry.mode & 0777U).file());
    }
    if (entry.mode != nothing) {
        skip(entry.name);
    }
    return true;
}

bool tree_unpacker::is_known(int folder, const std::string& above, const std::string& name,
                             const struct stat& status) const {
    const bool known = !is_known_ || (is_known_(above + name, status) && may_read(folder, name, status));
    errno = 0;
    return known;
}

/// Removes what is there, unless the entry can replace it in one step, or go into it.
bool tree_unpacker::clear_for(const file_entry& entry) {
    const auto& here = levels_.back();
    struct stat old{};
    if (::fstatat(here.folder.get(), entry.name.c_str(), &old, AT_SYMLINK_NOFOLLOW) != 0) {
        return errno == ENOENT;
    }
    if ((old.st_mode & S_IFMT) != (entry.mode & S_IFMT)) {
        return remove(here.folder, here.path, entry.name, levels_.size());
    }
    if (S_ISDIR(old.st_mode) || !is_known_) {
        return true;
    }
    // Its owner could have made it writable; anyone else needs the right to write.
    if (!may_read(here.folder.get(), entry.name, old) ||
        (S_ISREG(old.st_mode) && std::cmp_not_equal(old.st_uid, ::setfsuid(UINT32_MAX)) &&
         ::faccessat(here.folder.get(), entry.name.c_str(), W_OK, AT_EACCESS) != 0)) {
        return false;
    }
    return entry.modified_us >= modified_us(old) || is_known(here.folder.get(), here.path, entry.name, old);
}

bool tree_unpacker::remove(const descriptor& folder, const std::string& above, const std::string& name,
                           std::size_t depth) {
    struct stat old{};
    if (::fstatat(folder.get(), name.c_str(), &old, AT_SYMLINK_NOFOLLOW) != 0 ||
        !is_known(folder.get(), above, name, old)) {
        return false;
    }
    if (!S_ISDIR(old.st_mode)) {
        return ::unlinkat(folder.get(), name.c_str(), 0) == 0;
    }
    const descriptor doomed{::openat(folder.get(), name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    ::fchmod(doomed.get(), (old.st_mode & 07777U) | S_IRWXU);
    const auto below = above + name + '/';
    for (const auto& one : list_folder(doomed).value_or(std::vector<folder_entry>{})) {
        std::ignore = depth <= max_depth && remove(doomed, below, one.name, depth + 1);
    }
    if (::unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR) == 0) {
        return true;
    }
    errno = errno == ENOTEMPTY && is_known_ ? 0 : errno;
    return false;
}

bool tree_unpacker::make_folder(const file_entry& entry) {
    const int folder = levels_.back().folder.get();
    if ((::mkdirat(folder, entry.name.c_str(), 0777) != 0 && errno != EEXIST) ||
        (is_known_ && ::faccessat(folder, entry.name.c_str(), R_OK, AT_EACCESS) != 0) ||
        !enter(entry.name, of_changes() ? O_RDONLY : O_PATH)) {
        return false;
    }
    levels_.back().entry = entry;
    if (of_changes()) {
        ::fchmod(levels_.back().folder.get(), (entry.mode & 03777U) | S_IRWXU);
    }
    return true;
}

void tree_unpacker::restore(const descriptor& made, const file_entry& entry) const {
    if (of_changes() && entry.mode != 0) {
        const auto time = static_cast<std::int64_t>(entry.modified_us);
        const std::array<timespec, 2> times{timespec{0, UTIME_OMIT},
                                            timespec{time / 1'000'000, time % 1'000'000 * 1000}};
        ::fchmod(made.get(), S_ISDIR(entry.mode) ? (entry.mode & 03777U) | S_IRUSR | S_IXUSR : entry.mode & 0777U);
        ::futimens(made.get(), times.data());
    }
}

bool tree_unpacker::make_link(const file_entry& entry) {
    const int folder = levels_.back().folder.get();
    const auto make = [&] { return ::symlinkat(entry.target.c_str(), folder, entry.name.c_str()) == 0; };
    return make() || (errno == EEXIST && ::unlinkat(folder, entry.name.c_str(), 0) == 0 && make());
}

bool tree_unpacker::take_content(std::string_view& bytes) {
    const auto part = bytes.substr(0, left_);
    bytes.remove_prefix(part.size());
    left_ -= part.size();
    if (!file_) {
        return true;
    }
    const bool written = write_all(file_->file().get(), part);
    if (written && left_ > 0) {
        return true;
    }
    if (written) {
        restore(file_->file(), entry_);
    }
    const bool sound = (written && file_->commit(name_)) || pass_over(name_);
    file_.reset();
    return sound;
}

} // namespace cofferdam::filetree
