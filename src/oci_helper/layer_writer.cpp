#include "oci_helper/layer_writer.hpp"

#include "base/text.hpp"
#include "filetree/entry_access.hpp"
#include "filetree/node_stream.hpp"
#include "posix/files.hpp"
#include "posix/paths.hpp"
#include "protocol/messages.hpp"

#include <algorithm>
#include <system_error>

#include <linux/openat2.h>
#include <poll.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

namespace cofferdam::oci_helper {
namespace {

using filetree::node;

descriptor make_layer_folder(const std::string& folder) {
    layer_store::make_folder(folder);
    layer_store::make_folder(folder + "/root");
    return open_file(folder + "/root", O_RDONLY | O_DIRECTORY);
}

/// Removes the attributes whose names `is_unwanted` chooses.
template <class Test>
void erase_attributes(node& entry, Test is_unwanted) {
    auto& list = entry.attributes;
    for (auto name = list.begin(); list.end() - name >= 2;) {
        name = is_unwanted(name[0], name[1]) ? list.erase(name, name + 2) : name + 2;
    }
}

/// Takes the nodes of an archive, in which a name that begins with ".wh." deletes something from the lower layers.
class archive_layer_writer final : public layer_writer {
public:
    using layer_writer::layer_writer;

    bool add(node entry) override {
        constexpr std::string_view whiteout = ".wh.";
        const auto name = name_in_parent(entry.path);
        const std::string parent{parent_of(entry.path)};
        skips_content_ = name.starts_with(whiteout) || contains('/' + parent, "/.wh..wh.");
        if (name == ".wh..wh..opq") {
            return open_parent(entry.path) >= 0 && make_opaque(parent);
        }
        // An archive must not make a device, and the other names with this beginning are those of AUFS's own files.
        if (S_ISCHR(entry.mode) || S_ISBLK(entry.mode) || contains('/' + entry.path, "/.wh..wh.")) {
            return true;
        }
        if (name.starts_with(whiteout)) {
            const auto path = entry.path.substr(0, entry.path.size() - name.size()) + name.substr(whiteout.size());
            const auto own = written_at(path);
            return own ? !S_ISDIR(own->st_mode) || make_opaque(path) : layer_writer::add({path, S_IFCHR});
        }
        erase_attributes(entry, [](const std::string& attribute, const std::string& /*value*/) {
            return attribute != "security.capability" &&
                   (!attribute.starts_with("user.") || attribute.starts_with("user.overlay."));
        });
        return layer_writer::add(std::move(entry));
    }

    bool write(std::uint64_t offset, std::string_view bytes) override {
        return skips_content_ || layer_writer::write(offset, bytes);
    }

private:
    bool skips_content_ = false;
};

} // namespace

void require_success(const std::optional<filetree::node_failure>& failure) {
    if (!failure) {
        return;
    }
    auto cause = std::generic_category().message(failure->error);
    if (failure->error == EXDEV) {
        cause = "its path or its hard link leads outside the layer";
    } else if (failure->error == ENOTDIR) {
        cause = "its path or its hard link leads through a link or a file";
    } else if (failure->error == EINVAL) {
        cause += "; its owner may be beyond the account's subordinate ids";
    }
    // The host shortens a long message, which must not cost it the cause.
    const auto& path = failure->path;
    throw std::runtime_error{"cannot write " + quote(path.size() > 200 ? path.substr(0, 200) + "..." : path) + ": " +
                             cause};
}

descriptor open_beneath(const descriptor& root, const std::string& path, unsigned flags) {
    open_how how{.flags = flags | O_CLOEXEC, .mode = 0, .resolve = RESOLVE_NO_SYMLINKS};
    return descriptor{static_cast<int>(::syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how))};
}

void memory_budget::keep(const node& entry) {
    bytes_ += 2 * (entry.path.size() + 100);
    for (const auto& text : entry.attributes) {
        bytes_ += text.size() + sizeof(std::string);
    }
    if (bytes_ > 512UL << 20U) {
        throw std::runtime_error{"the paths and attributes of its files would take over 512 MiB of memory"};
    }
}

layer_writer::layer_writer(const layer_store::work_folder& holder, const std::string& id, const privileges& rights)
    : node_writer(make_layer_folder(holder / id), rights.has_one_id ? if_denied::ignore : if_denied::fail),
      folder_(holder / id), overlay_prefix_(rights.overlay_prefix) {}

overlay_marks layer_writer::strip_overlay_attributes(node& entry) const {
    overlay_marks marks;
    erase_attributes(entry, [&](const std::string& name, const std::string& value) {
        marks.is_opaque = marks.is_opaque || (name == overlay_prefix_ + "opaque" && value == "y");
        marks.redirect = name == overlay_prefix_ + "redirect" ? value : marks.redirect;
        // An overlay stores a command's attribute of such a name with a longer one.
        return name.starts_with(overlay_prefix_) && !name.starts_with(overlay_prefix_ + "overlay.");
    });
    return marks;
}

std::optional<struct stat> layer_writer::written_at(const std::string& path) {
    const int parent = path.empty() ? -1 : open_parent(path);
    return parent < 0 ? std::nullopt : filetree::entry_status(parent, name_in_parent(path).c_str());
}

bool layer_writer::set_overlay_attribute(int folder, const char* name, std::string_view value) const {
    return ::fsetxattr(folder, (overlay_prefix_ + name).c_str(), value.data(), value.size(), 0) == 0;
}

bool layer_writer::make_opaque(const std::string& path) {
    // An overlay's root is never opaque.
    if (path.empty()) {
        return true;
    }
    const int parent = open_parent(path);
    const auto folder = parent < 0 ? descriptor{} : filetree::open_subfolder(parent, name_in_parent(path).c_str());
    return folder && set_overlay_attribute(folder.get(), "opaque", "y");
}

bool layer_writer::add(node entry) {
    const auto path = entry.path;
    const auto mode = entry.mode;
    const auto replaced = S_ISDIR(mode) ? written_at(path) : std::nullopt;
    const bool is_opaque = strip_overlay_attributes(entry).is_opaque || (replaced && !S_ISDIR(replaced->st_mode));
    if (S_ISDIR(mode)) {
        folders_.keep(entry);
    }
    if (!count(path.empty() ? 0 : weight_of_entry) || !node_writer::add(std::move(entry))) {
        return false;
    }
    // Without this mark, an overlay lists the whiteouts of a folder that no other layer has.
    if (S_ISCHR(mode)) {
        return set_overlay_attribute(open_parent(path), "origin", "");
    }
    return !is_opaque || !S_ISDIR(mode) || make_opaque(path);
}

bool layer_writer::write(std::uint64_t offset, std::string_view bytes) {
    return count(bytes.size()) && node_writer::write(offset, bytes);
}

bool layer_writer::copy_from(const descriptor& file, std::uint64_t size) {
    const auto before = weight_;
    const bool is_copied = node_writer::copy_from(file, size);
    // A reflink writes nothing, and yet keeps the blocks in use.
    if (struct stat status{}; weight_ == before && ::fstat(file.get(), &status) == 0) {
        weight_ += 512 * static_cast<std::uint64_t>(status.st_blocks);
    }
    return is_copied;
}

bool layer_writer::count(std::uint64_t bytes) {
    weight_ += bytes;
    if (weight_ < next_check_ + protocol::small_write) {
        return true;
    }
    next_check_ = weight_;
    // The reader of stderr is the host.
    if (pollfd errors{STDERR_FILENO, 0, 0}; ::poll(&errors, 1, 0) > 0) {
        errno = ECANCELED;
        return false;
    }
    struct statvfs space{};
    const bool has_room = ::statvfs(folder_.c_str(), &space) != 0 || space.f_blocks == 0 ||
                          (space.f_bavail * space.f_frsize > protocol::disk_reserve(space.f_blocks * space.f_frsize) &&
                           (space.f_files == 0 || space.f_favail > space.f_files / 100));
    errno = ENOSPC;
    return has_room;
}

bool layer_writer::complete() {
    require_success(finish());
    layer_store::write_new_file(folder_ + "/ref", std::to_string(weight_));
    return weight_ > 0;
}

std::uint64_t weight_of(const layer_store::store& store, const std::string& id) {
    return std::strtoull(layer_store::read_if_present(store / ("layers/" + id + "/ref")).value_or("").c_str(), nullptr,
                         10);
}

void unpack_layer(const layer_store::work_folder& holder, const std::string& id, const privileges& rights) {
    archive_layer_writer layer{holder, id, rights};
    require_success(filetree::decode_nodes(host_socket, [&](const std::string&) { return &layer; }));
    layer.complete();
}

} // namespace cofferdam::oci_helper
