#include "engine/oci/catalogue.hpp"

#include "base/text.hpp"
#include "engine/guest_files.hpp"
#include "engine/image_name.hpp"
#include "filetree/change_stamp.hpp"
#include "filetree/folder.hpp"
#include "posix/files.hpp"

#include <algorithm>

namespace cofferdam::oci {
namespace {

using layer_store::names_in;
using layer_store::work_folder;

constexpr std::string_view store_format = "cofferdam image store 1\n";

/// Returns the name of the link that stands for an image's name. A valid name has no plus sign.
std::string link_name_of(const std::string& name) {
    auto link = "names/" + shortest_image_name(name);
    std::replace(link.begin() + std::ssize(std::string_view{"names/"}), link.end(), '/', '+');
    return link;
}

void flush_to_disk(const std::string& path) {
    if (::fsync(open_file(path, O_RDONLY).get()) != 0) {
        throw_errno("save", path);
    }
}

} // namespace

std::string image_store_path(const std::filesystem::path& configured) {
    const auto variable = [](const char* name) {
        const char* value = std::getenv(name);
        return std::filesystem::path{value != nullptr ? value : ""};
    };
    auto path = configured.empty() ? variable("COFFERDAM_IMAGE_STORE") : configured;
    if (path.empty() && ::geteuid() == 0) {
        path = "/var/lib/cofferdam/oci";
    } else if (const auto data = variable("XDG_DATA_HOME"); path.empty()) {
        path = (data.empty() ? variable("HOME") / ".local/share" : data) / "cofferdam/oci";
    }
    // A runtime refuses a root whose path has a link in it.
    std::error_code unreachable;
    const auto real_path = weakly_canonical(absolute(path, unreachable), unreachable);
    return unreachable ? path : (real_path / "").parent_path();
}

std::string catalogue::guest_folder() const {
    return store_ / ("programs/" + programs_hash() + "/guest");
}

std::string catalogue::helper_path() const {
    return store_ / ("programs/" + programs_hash() + "/cofferdam-helper");
}

void catalogue::open(const std::string& ids) const {
    make_private_folder(store_.path());
    check_format(ids);
    for (const char* name : {"images", "layers", "names", "programs", "work"}) {
        layer_store::make_folder(store_ / name);
    }
    if (::access(helper_path().c_str(), F_OK) != 0) {
        install_programs();
    }
}

void catalogue::check_format(const std::string& ids) const {
    const auto wanted = std::string{store_format} + "ids " + ids + '\n';
    const auto path = store_ / "format";
    if (layer_store::read_if_present(path) == wanted) {
        return;
    }
    const auto locked = store_.lock_for_writing();
    const auto found = layer_store::read_if_present(path);
    const auto refuse_if = [&](bool wrong, const char* cause) {
        if (wrong) {
            throw std::runtime_error{"the image store " + quote(store_.path()) + ' ' + cause +
                                     "; choose another folder with --image-store"};
        }
    };
    const auto is_foreign = [](const auto& name) { return name != "format.new" && name != "lost+found"; };
    refuse_if(!found && std::ranges::any_of(names_in(store_.path()), is_foreign), "is no store, and is not empty");
    refuse_if(found && !found->starts_with(store_format), "has a format that this version does not know");
    refuse_if(found && found != wanted && !names_in(store_ / "layers").empty(),
              "was filled by another account, or under other subordinate ids");
    // Layers hold set-user-id programs, which no other account may reach.
    if (::chmod(store_.path().c_str(), S_IRWXU) != 0) {
        throw_errno("protect", store_.path());
    }
    ::unlink((path + ".new").c_str());
    layer_store::write_new_file(path + ".new", wanted);
    flush_to_disk(path + ".new");
    layer_store::move_entry(path + ".new", path);
}

void catalogue::install_programs() const {
    const auto folder = store_.use_work_folder("programs-" + random_name());
    layer_store::make_folder(folder / "guest");
    for (const auto& [name, bytes] :
         {std::pair{"guest/guest", guest_program()}, {"cofferdam-helper", helper_program()}}) {
        layer_store::write_new_file(folder / name, bytes, 0755);
        flush_to_disk(folder / name);
    }
    // Another process may have been quicker.
    if (::rename(folder.path().c_str(), (store_ / ("programs/" + programs_hash())).c_str()) != 0) {
        std::filesystem::remove_all(folder.path());
    }
}

std::optional<image_record> catalogue::read(const std::string& id) const {
    const auto text = is_store_id(id) ? layer_store::read_if_present(image_folder(id) + "/image.json") : std::nullopt;
    return text ? std::optional{image_record::from_json(id, *text)} : std::nullopt;
}

std::optional<image_record> catalogue::find(const std::string& name) const {
    constexpr std::string_view algorithm = "sha256:";
    if (auto by_id = read(name.starts_with(algorithm) ? name.substr(algorithm.size()) : name)) {
        return by_id;
    }
    return read(link_target(AT_FDCWD, store_ / link_name_of(name)));
}

void catalogue::mark_as_used(const image_record& image, const work_folder& container) const {
    const auto path = image_folder(image.id) + "/image.json";
    if (image.snapshot && ::link(path.c_str(), (container / "image.json").c_str()) != 0) {
        throw_errno("link", path);
    }
}

std::map<std::string, std::vector<std::string>> catalogue::read_names() const {
    std::map<std::string, std::vector<std::string>> names;
    for (auto name : names_in(store_ / "names")) {
        auto& list = names[link_target(AT_FDCWD, store_ / ("names/" + name))];
        std::ranges::replace(name, '+', '/');
        list.push_back(std::move(name));
    }
    return names;
}

std::vector<stored_image> catalogue::list() const {
    auto names = read_names();
    std::vector<stored_image> images;
    for (const auto& id : names_in(store_ / "images")) {
        if (const auto image = read(id)) {
            images.push_back({"sha256:" + id, std::move(names[id]), image->snapshot});
        }
    }
    return images;
}

std::int64_t catalogue::names_version() const {
    struct stat status{};
    ::stat((store_ / "names").c_str(), &status);
    return static_cast<std::int64_t>(filetree::to_nanoseconds(status.st_mtim));
}

/// The time that the kernel gives the folder may be that of the last change too.
void catalogue::note_changed_names() const {
    timespec now{};
    static_cast<void>(::clock_gettime(CLOCK_REALTIME, &now));
    const std::array times{now, now};
    ::utimensat(AT_FDCWD, (store_ / "names").c_str(), times.data(), 0);
}

catalogue::garbage catalogue::publish(const work_folder& holder, const image_record& image,
                                      const std::vector<std::string>& names) const {
    layer_store::write_new_file(holder / "image.json", image.to_json());
    // An image must not outlast a power cut that its layers' content does not.
    holder.flush();
    const auto locked = store_.lock_for_writing();
    const bool is_new = !read(image.id);
    if (is_new) {
        layer_store::move_entry(holder.path(), image_folder(image.id));
    }
    std::vector<std::string> displaced;
    for (const auto& name : names) {
        const auto link = store_ / link_name_of(name);
        const auto new_link = image_folder(image.id) + "/name";
        displaced.push_back(link_target(AT_FDCWD, link));
        ::unlink(new_link.c_str());
        std::filesystem::create_symlink(image.id, new_link);
        layer_store::move_entry(new_link, link);
    }
    note_changed_names();
    return discard_if_unnamed(displaced, false);
}

catalogue::garbage catalogue::discard_if_unnamed(const std::vector<std::string>& ids, bool even_snapshots) const {
    const auto names = read_names();
    garbage folders;
    for (const auto& id : ids) {
        if (const auto image = names.contains(id) ? std::nullopt : read(id);
            image && (even_snapshots || !image->snapshot)) {
            layer_store::move_entry(image_folder(id),
                                    store_ / ("work/" + folders.emplace_back("image-" + random_name())));
        }
    }
    return folders;
}

std::optional<catalogue::garbage> catalogue::remove(const std::string& id) const {
    const auto locked = store_.lock_for_writing();
    if (struct stat status{}; ::stat((image_folder(id) + "/image.json").c_str(), &status) == 0 && status.st_nlink > 1) {
        return std::nullopt;
    }
    auto names = read_names();
    for (const auto& name : names[id]) {
        std::filesystem::remove(store_ / link_name_of(name));
    }
    note_changed_names();
    return discard_if_unnamed({id}, true);
}

std::optional<catalogue::garbage> catalogue::remove_name(const std::string& name) const {
    const auto locked = store_.lock_for_writing();
    const auto id = link_target(AT_FDCWD, store_ / link_name_of(name));
    if (id.empty()) {
        return std::nullopt;
    }
    std::filesystem::remove(store_ / link_name_of(name));
    note_changed_names();
    return discard_if_unnamed({id}, true);
}

catalogue::garbage catalogue::remove_unnamed() const {
    const auto locked = store_.lock_for_writing();
    return discard_if_unnamed(names_in(store_ / "images"), false);
}

} // namespace cofferdam::oci
