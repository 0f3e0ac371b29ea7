#include "protocol/tree.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::protocol {
namespace {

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

bool is_plain(const std::string& name) {
    return !name.empty() && name != "." && name != ".." &&
           name.find_first_of(std::string_view{"/\0", 2}) == std::string::npos;
}

} // namespace

bool tree_walk::fail(const std::string& name, int number, const char* cause) {
    const auto below = (levels_.empty() ? "" : levels_.back().path) + name;
    error_ = number;
    fault_ = '\'' + root_ + (below.empty() ? "" : '/' + below) +
             "': " + (cause != nullptr ? cause : ::strerrordesc_np(number));
    return false;
}

bool tree_walk::enter(const std::string& name, int flags) {
    if (levels_.size() > deepest_tree) {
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

descriptor tree_walk::reopen_root() const {
    return descriptor{::openat(opened_->get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
}

void tree_walk::leave() {
    levels_.pop_back();
    done_ = levels_.empty();
}

tree_packer::tree_packer(std::string path, const descriptor& root, const std::set<std::string>& changed)
    : tree_walk(std::move(path), &root) {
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
    if (of_changes() &&
        (!found || (!S_ISLNK(status.st_mode) && ::faccessat(folder, name.c_str(), R_OK, AT_EACCESS) != 0)) &&
        (errno == ENOENT || errno == EACCES)) {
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
        } else if (file_) {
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
    const auto& folder = levels_.back().folder;
    if (of_changes() && !clear_for(entry)) {
        return fail(entry.name);
    }
    if (entry.mode == nothing) {
        return true;
    }
    if (S_ISDIR(entry.mode)) {
        return make_folder(entry);
    }
    if (S_ISLNK(entry.mode)) {
        return make_link(entry) || fail(entry.name);
    }
    if (!S_ISREG(entry.mode)) {
        skip(entry.name);
        return true;
    }
    name_ = entry.name;
    left_ = entry.size;
    entry_ = entry;
    std::string_view none;
    return file_.emplace(folder, entry.mode & 0777U).file() ? take_content(none) : fail(name_);
}

/// Removes what is there, unless the entry can replace it in one step, or go into it.
bool tree_unpacker::clear_for(const file_entry& entry) {
    const int folder = levels_.back().folder.get();
    const char* name = entry.name.c_str();
    struct stat old{};
    if (::fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) != 0 || (old.st_mode & S_IFMT) == (entry.mode & S_IFMT)) {
        return true;
    }
    if (!S_ISDIR(old.st_mode)) {
        return ::unlinkat(folder, name, 0) == 0;
    }
    const descriptor doomed{::openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
    ::fchmod(doomed.get(), S_IRWXU);
    return doomed && empty_folder(doomed, {}) && ::unlinkat(folder, name, AT_REMOVEDIR) == 0;
}

bool tree_unpacker::make_folder(const file_entry& entry) {
    if (::mkdirat(levels_.back().folder.get(), entry.name.c_str(), 0777) != 0 && errno != EEXIST) {
        return fail(entry.name);
    }
    if (!enter(entry.name, of_changes() ? O_RDONLY : O_PATH)) {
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
    if (!write_all(file_->file().get(), part)) {
        return fail(name_);
    }
    if (left_ == 0) {
        restore(file_->file(), entry_);
        if (!file_->commit(name_)) {
            return fail(name_);
        }
        file_.reset();
    }
    return true;
}

} // namespace cofferdam::protocol
