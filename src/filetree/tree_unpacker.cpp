#include "filetree/tree_unpacker.hpp"

#include "filetree/tree_deleter.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <sys/fsuid.h>

namespace cofferdam::filetree {
namespace {

/// The size of the length that precedes each record.
constexpr std::size_t record_length_size = 8;

bool is_plain_entry_name(const std::string& name) {
    return !name.empty() && name != "." && name != ".." &&
           name.find_first_of(std::string_view{"/\0", 2}) == std::string::npos;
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
    if (!written || !file_->commit(entry_.name)) {
        leave_unchanged(errno);
    }
    file_.reset();
}

void tree_unpacker::apply_record() {
    if (levels_.empty()) {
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
    if (entries_allowed_-- == 0 || entry_.size > bytes_allowed_) {
        fail(entry_path(), EFBIG,
             entry_.size > bytes_allowed_ ? "over the limit on a copy's bytes" : "over the limit on a copy's entries");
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
        return remove_existing();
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
    const bool may_replace =
        entry_.modified_us >= modified_us(*existing) || sender_knows(folder, entry_.name, entry_path(), *existing);
    errno = 0;
    return may_replace;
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
    if ((::mkdirat(parent, name, 0777) != 0 && errno != EEXIST) ||
        (is_known_ && ::faccessat(parent, name, R_OK, AT_EACCESS) != 0)) {
        return false;
    }
    if (levels_.size() > max_depth) {
        return fail_too_deep(entry_path());
    }
    auto folder = open_subfolder(parent, name, 0, carries_changes() ? O_RDONLY : O_PATH);
    if (!folder) {
        return fail(entry_path(), errno);
    }
    if (carries_changes()) {
        ::fchmod(folder.get(), (entry_.mode & 03777U) | S_IRWXU);
    }
    levels_.push_back({std::move(folder), entry_path() + '/', entry_});
    return true;
}

bool tree_unpacker::create_link() {
    const int folder = current_folder();
    const auto try_create = [&] { return ::symlinkat(entry_.target.c_str(), folder, entry_.name.c_str()) == 0; };
    return try_create() || (errno == EEXIST && ::unlinkat(folder, entry_.name.c_str(), 0) == 0 && try_create());
}

void tree_unpacker::set_mode_and_time(const descriptor& target, const file_entry& entry) const {
    if (carries_changes() && entry.mode != 0) {
        const auto time = static_cast<std::int64_t>(entry.modified_us);
        const std::array<timespec, 2> times{timespec{0, UTIME_OMIT},
                                            timespec{time / 1'000'000, time % 1'000'000 * 1000}};
        ::fchmod(target.get(), S_ISDIR(entry.mode) ? (entry.mode & 03777U) | S_IRUSR | S_IXUSR : entry.mode & 0777U);
        ::futimens(target.get(), times.data());
    }
}

} // namespace cofferdam::filetree
