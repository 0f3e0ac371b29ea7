#include "filetree/tree_packer.hpp"

#include <algorithm>

namespace cofferdam::filetree {
namespace {

/// Opening must not block or have side effects if the file has become a FIFO or a terminal.
constexpr int packed_file_flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

void append_tree_record(std::string& out, file_entry entry) {
    std::string record;
    protocol::put_all(record, entry.fields());
    protocol::put(out, record);
}

} // namespace

tree_packer::tree_packer(std::string path, const descriptor& root, const std::set<std::string>& changed)
    : tree_stream(std::move(path), &root) {
    for (const auto& changed_path : changed) {
        for (std::size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
            end = changed_path.find('/', begin);
            const auto folder = changed_path.substr(0, begin == 0 ? 0 : begin - 1);
            changed_names_[folder].insert(changed_path.substr(begin, end - begin));
        }
    }
}

std::string tree_packer::next(std::size_t enough) {
    std::string out;
    out.reserve(enough + max_record_size);
    while (!done() && error() == 0 && out.size() < enough) {
        if (!walker_) {
            start(out);
        } else if (content_left_ > 0) {
            pack_content(out, enough - out.size());
        } else {
            pack_next_event(out);
        }
    }
    return out;
}

void tree_packer::start(std::string& out) {
    const auto& path = root_path();
    root_ = carries_changes() ? reopen_root() : descriptor{::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    const int open_error = root_ ? 0 : errno;
    walker_.emplace(root_.get());
    if (is_forbidden({})) {
        return;
    }
    if (open_error == 0) {
        select_entries();
    } else if (open_error == ENOTDIR) {
        walker_->visit_only({});
        pack_file(out, descriptor{::open(path.c_str(), packed_file_flags)}, path.substr(path.rfind('/') + 1));
    } else {
        fail({}, open_error);
    }
}

void tree_packer::pack_next_event(std::string& out) {
    const auto event = walker_->next();
    if (!event) {
        append_tree_record(out, {});
        root_.close();
        finish();
    } else if (event == walk_event::entry) {
        pack_entry(out);
    } else if (event == walk_event::folder_entered) {
        pack_folder(out);
    } else if (event == walk_event::folder_left) {
        append_tree_record(out, {});
    } else if (event == walk_event::open_failed) {
        // The folder may have been deleted or replaced since it was visited as an entry.
        pack_entry(out, walker_->error());
    } else {
        fail(walker_->path(), walker_->error());
    }
}

void tree_packer::select_entries() {
    if (carries_changes()) {
        std::vector<folder_entry> entries;
        for (const auto& name : changed_names_[walker_->path()]) {
            entries.push_back({name});
        }
        walker_->visit_only(std::move(entries));
    } else if (auto entries = list_folder(walker_->folder())) {
        // The folder is listed up front, since the receiver may be unpacking into it.
        walker_->visit_only(*std::move(entries));
    } else {
        fail(walker_->path(), errno);
    }
}

void tree_packer::pack_entry(std::string& out, int open_error) {
    const int folder = walker_->folder();
    const auto& name = walker_->name();
    const auto status = walker_->status();
    if (!status && errno == ENOENT) {
        if (carries_changes()) {
            append_tree_record(out, {name, absent_mode, 0, 0, {}});
        }
    } else if (!status) {
        fail(walker_->path(), errno);
    } else if (is_forbidden(walker_->path())) {
        return;
    } else if (S_ISREG(status->st_mode)) {
        pack_file(out, open_entry(folder, name.c_str(), packed_file_flags), name);
    } else if (S_ISLNK(status->st_mode)) {
        append_tree_record(out, {name, status->st_mode, 0, modified_us(*status), link_target(folder, name)});
    } else if (!S_ISDIR(status->st_mode)) {
        append_tree_record(out, {name, status->st_mode, 0, modified_us(*status), {}});
        skip(walker_->path());
    } else if (open_error != 0) {
        fail(walker_->path(), open_error);
    } else if (walker_->depth() > max_depth) {
        fail_too_deep(walker_->path());
    } else {
        walker_->enter_later();
    }
}

void tree_packer::pack_folder(std::string& out) {
    struct stat status{};
    if (::fstat(walker_->folder(), &status) != 0) {
        fail(walker_->path(), errno);
        return;
    }
    append_tree_record(out, {walker_->name(), status.st_mode, 0, modified_us(status), {}});
    select_entries();
}

void tree_packer::pack_file(std::string& out, descriptor file, const std::string& name) {
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0) {
        fail(walker_->path(), errno);
    } else if (!S_ISREG(status.st_mode)) {
        fail(walker_->path(), EINVAL, "not a regular file");
    } else {
        if (before_reading_ && before_reading_(walker_->path(), file, status)) {
            status.st_mode |= edited_in_place;
        }
        file_ = std::move(file);
        content_left_ = static_cast<std::uint64_t>(status.st_size);
        append_tree_record(out, {name, status.st_mode, content_left_, modified_us(status), {}});
    }
}

void tree_packer::pack_content(std::string& out, std::size_t max_size) {
    const auto offset = out.size();
    out.resize(offset + std::min<std::uint64_t>(content_left_, max_size));
    const auto size = ::read(file_.get(), &out[offset], out.size() - offset);
    if (size < 0) {
        fail(walker_->path(), errno);
    } else if (size == 0) {
        fail(walker_->path(), EIO, "it shrank while it was read");
    }
    out.resize(offset + static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    content_left_ -= out.size() - offset;
}

} // namespace cofferdam::filetree
