#include "protocol/tree.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::protocol {
namespace {

/// Each level holds a descriptor.
constexpr std::size_t deepest = 128;
constexpr std::size_t length_size = 8;
constexpr std::uint64_t longest_record = 2UL * PATH_MAX;

void put_record(std::string& out, file_entry entry) {
    std::string record;
    put_all(record, entry.fields());
    put(out, record);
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
    if (levels_.size() > deepest) {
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

void tree_walk::leave() {
    levels_.pop_back();
    done_ = levels_.empty();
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
    levels_.push_back({descriptor{::open(root_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}, {}});
    if (levels_.back().folder) {
        return list();
    }
    return errno == ENOTDIR ? add_file(out, AT_FDCWD, root_, 0) : fail({});
}

bool tree_packer::list() {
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
    if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        return errno == ENOENT || fail(name);
    }
    if (S_ISREG(status.st_mode)) {
        return add_file(out, folder, name, O_NOFOLLOW);
    }
    put_record(out, {name, status.st_mode, 0, 0, S_ISLNK(status.st_mode) ? link_target(folder, name) : ""});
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
    put_record(out, {path.substr(path.rfind('/') + 1), status.st_mode, left_, 0, {}});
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
    if (levels_.empty() && !levels_.emplace_back(level{make_folders(root_), {}}).folder) {
        return fail({});
    }
    if (entry.mode == 0) {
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
    if (S_ISDIR(entry.mode)) {
        return ::mkdirat(folder.get(), entry.name.c_str(), 0777) == 0 || errno == EEXIST ? enter(entry.name, O_PATH)
                                                                                         : fail(entry.name);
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
    std::string_view nothing;
    return file_.emplace(folder, entry.mode & 0777U).file() ? take_content(nothing) : fail(name_);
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
    if (!write_all(file_->file().get(), part) || (left_ == 0 && !file_->commit(name_))) {
        return fail(name_);
    }
    if (left_ == 0) {
        file_.reset();
    }
    return true;
}

} // namespace cofferdam::protocol
