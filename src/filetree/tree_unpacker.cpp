#include "filetree/tree_unpacker.hpp"

#include "filetree/conflict_name.hpp"
#include "filetree/file_times.hpp"
#include "filetree/tree_deleter.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include <sys/fsuid.h>
#include <sys/sendfile.h>

namespace cofferdam::filetree {
namespace {

/// The size of the length that precedes each record.
constexpr std::size_t record_length_size = 8;

bool is_plain_entry_name(const std::string& name) {
    return !name.empty() && name != "." && name != ".." &&
           name.find_first_of(std::string_view{"/\0", 2}) == std::string::npos;
}

std::array<timespec, 2> times_of(const file_entry& entry) {
    return modification_time(static_cast<std::int64_t>(entry.modified_us), 1'000'000);
}

/// Whether two entries of `folder` are links with the same target, or files with the same bytes.
bool have_same_content(int folder, const std::string& first, const std::string& second) {
    if (const auto target = link_target(folder, first); !target.empty()) {
        return target == link_target(folder, second);
    }
    const std::array files{open_entry(folder, first.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY),
                           open_entry(folder, second.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY)};
    std::array<std::array<char, 16UL << 10U>, 2> blocks{};
    for (;;) {
        const auto size = ::read(files[0].get(), blocks[0].data(), blocks[0].size());
        if (size < 0 || size != ::read(files[1].get(), blocks[1].data(), blocks[1].size()) || blocks[0] != blocks[1]) {
            return false;
        }
        if (size == 0) {
            return true;
        }
    }
}

} // namespace

bool tree_unpacker::feed(std::string_view bytes) {
    while (error() == 0 && !bytes.empty()) {
        if (done()) {
            fail({}, EPROTO, "more follows the end of the tree");
        } else if (content_left_ > 0) {
            consume_content(bytes);
        } else {
            consume_record(bytes);
        }
    }
    return error() == 0;
}

void tree_unpacker::consume_record(std::string_view& bytes) {
    const auto fill_to = [&](std::uint64_t size) {
        const auto part = bytes.substr(0, size - std::min(size, partial_record_.size()));
        partial_record_ += part;
        bytes.remove_prefix(part.size());
        return partial_record_.size() >= size;
    };
    const auto reject = [&](const char* cause) { fail(levels_.empty() ? "" : levels_.back().prefix, EPROTO, cause); };
    if (!fill_to(record_length_size)) {
        return;
    }
    std::uint64_t length = 0;
    if (std::string_view start = partial_record_; !protocol::take(start, length) || length > max_record_size) {
        reject("a record of the tree is too long");
        return;
    }
    if (!fill_to(record_length_size + length)) {
        return;
    }
    auto entry = protocol::decode<file_entry>(std::string_view{partial_record_}.substr(record_length_size));
    partial_record_.clear();
    if (!entry || (entry->mode != 0 && !is_plain_entry_name(entry->name))) {
        reject("a record of the tree is malformed");
        return;
    }
    entry_ = *std::move(entry);
    contested_name_.clear();
    apply_record();
}

void tree_unpacker::consume_content(std::string_view& bytes) {
    const auto part = bytes.substr(0, content_left_);
    bytes.remove_prefix(part.size());
    content_left_ -= part.size();
    if (!file_) {
        return;
    }
    const bool written = write_all(file_->file().get(), part);
    if (written && content_left_ > 0) {
        return;
    }
    if (written) {
        set_mode_and_time(file_->file(), entry_);
    }
    const bool in_place = follows_edits_in_place_ && (entry_.mode & edited_in_place) != 0;
    if (!written || !((in_place && overwrite_existing()) || file_->commit(entry_.name))) {
        leave_unchanged(errno);
    } else {
        settle_conflict();
    }
    file_.reset();
}

bool tree_unpacker::overwrite_existing() {
    const auto existing = open_entry(current_folder(), entry_.name.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY);
    const auto size = static_cast<off_t>(entry_.size);
    // The sender has a separate file for each name. Truncating comes first, or it would cut off what a process appends.
    if (struct stat status{}; ::fstat(existing.get(), &status) != 0 || status.st_nlink != 1 ||
                              (status.st_size > size && ::ftruncate(existing.get(), size) != 0)) {
        return false;
    }
    for (off_t copied = 0; copied < size;) {
        if (::sendfile(existing.get(), file_->file().get(), &copied, static_cast<std::size_t>(size - copied)) <= 0) {
            return false;
        }
    }
    set_mode_and_time(existing, entry_);
    return true;
}

void tree_unpacker::apply_record() {
    if (levels_.empty()) {
        if (is_forbidden({})) {
            return;
        }
        auto root = carries_changes() ? reopen_root() : make_folders(root_path());
        if (!root) {
            fail({}, errno);
            return;
        }
        levels_.push_back({std::move(root), {}});
    }
    if (entry_.mode == 0) {
        end_folder();
        return;
    }
    if (is_forbidden(entry_path())) {
        return;
    }
    if (entries_allowed_-- == 0 || entry_.size > bytes_allowed_) {
        fail(entry_path(), EFBIG,
             entry_.size > bytes_allowed_ ? "over the limit on a copy's bytes, or on what it may add to the disk"
                                          : "over the limit on a copy's entries");
        return;
    }
    bytes_allowed_ -= entry_.size;
    content_left_ = S_ISREG(entry_.mode) ? entry_.size : 0;
    if (create_entry()) {
        // An empty file is complete already.
        std::string_view no_bytes;
        consume_content(no_bytes);
        return;
    }
    const int cause = errno;
    file_.reset();
    if (leave_unchanged(cause) && S_ISDIR(entry_.mode)) {
        levels_.push_back({descriptor{}, entry_path() + '/'});
    }
}

void tree_unpacker::end_folder() {
    set_mode_and_time(levels_.back().folder, levels_.back().entry);
    levels_.pop_back();
    if (levels_.empty()) {
        finish();
    }
}

bool tree_unpacker::leave_unchanged(int cause) {
    if (error() != 0) {
        return false;
    }
    if (!is_known_ || levels_.size() > max_depth) {
        return fail(entry_path(), cause != 0 ? cause : EFBIG);
    }
    not_applied_.emplace(entry_path(), cause);
    return true;
}

bool tree_unpacker::create_entry() {
    if (carries_changes() && !remove_obstacle()) {
        return false;
    }
    if (S_ISDIR(entry_.mode)) {
        return create_folder();
    }
    if (S_ISLNK(entry_.mode)) {
        return create_link();
    }
    if (S_ISREG(entry_.mode)) {
        return static_cast<bool>(file_.emplace(levels_.back().folder, entry_.mode & 0777U).file());
    }
    if (entry_.mode != absent_mode) {
        skip(entry_path());
    }
    return true;
}

bool tree_unpacker::sender_knows(int folder, const std::string& name, const std::string& path,
                                 const struct stat& status) const {
    return is_known_(path, status) && may_read_entry(folder, name.c_str(), status);
}

bool tree_unpacker::remove_obstacle() {
    const int folder = current_folder();
    const char* name = entry_.name.c_str();
    const auto existing = entry_status(folder, name);
    if (!existing) {
        return errno == ENOENT;
    }
    if ((existing->st_mode & S_IFMT) != (entry_.mode & S_IFMT)) {
        const bool removed = remove_existing();
        if (removed || errno != 0 || !(S_ISREG(entry_.mode) || S_ISDIR(entry_.mode) || S_ISLNK(entry_.mode))) {
            return removed;
        }
        divert_entry();
        return true;
    }
    if (S_ISDIR(existing->st_mode) || !is_known_) {
        return true;
    }
    // The owner of a file could have made it writable. Anyone else needs the right to write.
    if (!may_read_entry(folder, name, *existing) ||
        (S_ISREG(existing->st_mode) && std::cmp_not_equal(existing->st_uid, ::setfsuid(UINT32_MAX)) &&
         ::faccessat(folder, name, W_OK, AT_EACCESS) != 0)) {
        return false;
    }
    if (!sender_knows(folder, entry_.name, entry_path(), *existing)) {
        divert_entry();
    }
    return true;
}

void tree_unpacker::divert_entry() {
    const auto path = entry_path();
    contested_name_ = std::exchange(entry_.name, conflict_name(entry_.name, conflict_tag_));
    not_applied_.emplace(path, 0);
    conflicts_.emplace(path, entry_path());
}

void tree_unpacker::settle_conflict() {
    const int folder = current_folder();
    const auto other = contested_name_.empty() ? std::nullopt : entry_status(folder, contested_name_.c_str());
    if (!other || (other->st_mode & S_IFMT) != (entry_.mode & S_IFMT)) {
        return;
    }
    const auto path = levels_.back().prefix + contested_name_;
    if ((other->st_mode & 0777U) == (entry_.mode & 0777U) && have_same_content(folder, entry_.name, contested_name_) &&
        ::unlinkat(folder, entry_.name.c_str(), 0) == 0) {
        conflicts_.erase(path);
        not_applied_.erase(path);
    } else if (entry_.modified_us >= modified_us(*other) &&
               ::renameat2(folder, entry_.name.c_str(), folder, contested_name_.c_str(), RENAME_EXCHANGE) == 0) {
        not_applied_.erase(path);
    }
}

bool tree_unpacker::remove_existing() {
    deletion_filter known_to_sender;
    if (is_known_) {
        known_to_sender = [this](const tree_walker& walker, const struct stat& status) {
            return sender_knows(walker.folder(), walker.name(), levels_.back().prefix + walker.path(), status);
        };
    }
    const auto remaining = remove_tree(current_folder(), entry_.name, known_to_sender);
    if (remaining) {
        // A folder that remains because of its content counts as protected.
        const bool has_content = remaining->path != entry_.name || remaining->error == ENOTEMPTY;
        errno = is_known_ && has_content ? 0 : remaining->error;
    }
    return !remaining;
}

bool tree_unpacker::create_folder() {
    const int parent = current_folder();
    const char* name = entry_.name.c_str();
    const bool is_new = ::mkdirat(parent, name, (entry_.mode & 0777U) | S_IRWXU) == 0;
    if ((!is_new && errno != EEXIST) || (is_known_ && ::faccessat(parent, name, R_OK, AT_EACCESS) != 0)) {
        return false;
    }
    if (levels_.size() > max_depth) {
        return fail_too_deep(entry_path());
    }
    auto folder = open_subfolder(parent, name, 0, carries_changes() || is_new ? O_RDONLY : O_PATH);
    if (!folder) {
        return fail(entry_path(), errno);
    }
    if (carries_changes()) {
        ::fchmod(folder.get(), (entry_.mode & 03777U) | S_IRWXU);
    }
    levels_.push_back({std::move(folder), entry_path() + '/', carries_changes() || is_new ? entry_ : file_entry{}});
    return true;
}

bool tree_unpacker::create_link() {
    const int folder = current_folder();
    const auto try_create = [&] { return ::symlinkat(entry_.target.c_str(), folder, entry_.name.c_str()) == 0; };
    if (!try_create() && !(errno == EEXIST && ::unlinkat(folder, entry_.name.c_str(), 0) == 0 && try_create())) {
        return false;
    }
    ::utimensat(folder, entry_.name.c_str(), times_of(entry_).data(), AT_SYMLINK_NOFOLLOW);
    settle_conflict();
    return true;
}

void tree_unpacker::set_mode_and_time(const descriptor& target, const file_entry& entry) const {
    if (entry.mode == 0) {
        return;
    }
    if (carries_changes()) {
        ::fchmod(target.get(), S_ISDIR(entry.mode) ? (entry.mode & 03777U) | S_IRUSR | S_IXUSR : entry.mode & 0777U);
    }
    ::futimens(target.get(), times_of(entry).data());
}

} // namespace cofferdam::filetree
