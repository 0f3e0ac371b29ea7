#include "engine/oci/image_record.hpp"

#include "base/json.hpp"
#include "posix/files.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include <algorithm>
#include <ranges>

#include <sys/stat.h>
#include <sys/xattr.h>

namespace cofferdam::oci {
namespace {

std::vector<std::string> texts_of(const boost::json::value& list) {
    std::vector<std::string> texts;
    std::ranges::transform(items(list), std::back_inserter(texts), text_of);
    return texts;
}

bool is_opaque_folder(const std::string& path) {
    char value = 0;
    return (::lgetxattr(path.c_str(), "trusted.overlay.opaque", &value, 1) == 1 ||
            ::lgetxattr(path.c_str(), "user.overlay.opaque", &value, 1) == 1) &&
           value == 'y';
}

/// Looks `name` up in a folder of an overlay, given the topmost first of the real folders that make that up. Returns
/// those of the entry, and puts its type in `type`.
std::vector<std::string> look_up_in_layers(const std::vector<std::string>& folders, const std::string& name,
                                           mode_t& type) {
    std::vector<std::string> found;
    type = 0;
    for (const auto& folder : folders) {
        const auto path = folder + '/' + name;
        struct stat status{};
        if (::lstat(path.c_str(), &status) != 0) {
            continue;
        }
        if (type == 0 || S_ISDIR(status.st_mode)) {
            type = status.st_mode & S_IFMT;
            found.push_back(path);
        }
        if (!S_ISDIR(status.st_mode) || is_opaque_folder(path)) {
            break;
        }
    }
    return found;
}

/// Returns the content of a file in an overlay of `roots`, or an empty string. Links lead only to paths within that.
std::string read_through_layers(const std::vector<std::string>& roots, const std::filesystem::path& path,
                                int links_left = 16) {
    auto found = roots;
    mode_t type = S_IFDIR;
    std::filesystem::path reached = "/";
    const auto names = path.lexically_normal().relative_path();
    for (auto name = names.begin(); name != names.end() && type == S_IFDIR; ++name) {
        found = look_up_in_layers(found, *name, type);
        if (type == S_IFLNK && links_left > 0) {
            auto target = reached / std::filesystem::read_symlink(found.front());
            std::for_each(std::next(name), names.end(), [&](const auto& rest) { target /= rest; });
            return read_through_layers(roots, target, links_left - 1);
        }
        reached /= *name;
    }
    constexpr std::size_t longest_file = 16UL << 20U;
    const bool is_readable = type == S_IFREG && ::access(found.front().c_str(), R_OK) == 0;
    return is_readable ? read_rest(open_file(found.front(), O_RDONLY), path.native(), longest_file) : "";
}

} // namespace

std::string image_record::to_json() const {
    namespace json = boost::json;
    json::object record{{"architecture", architecture},
                        {"user", user},
                        {"working_directory", working_directory},
                        {"env", json::value_from(env)},
                        {"volumes", json::value_from(volumes)},
                        {"layers", json::value_from(layers)},
                        {"image_layers", image_layers}};
    if (snapshot) {
        const auto created = std::chrono::floor<std::chrono::milliseconds>(snapshot->created.time_since_epoch());
        record["snapshot"] = json::object{{"name", snapshot->name}, {"created_ms", created.count()}};
    }
    return json::serialize(record);
}

image_record image_record::from_json(std::string id, std::string_view text) {
    const auto json = parse_json(text);
    image_record record;
    record.architecture = text_of(member(json, "architecture"));
    record.user = text_of(member(json, "user"));
    record.working_directory = text_of(member(json, "working_directory"));
    record.env = texts_of(member(json, "env"));
    record.volumes = texts_of(member(json, "volumes"));
    record.layers = texts_of(member(json, "layers"));
    const auto* count = member(json, "image_layers").if_int64();
    if (count == nullptr || *count < 1 || *count > std::ssize(record.layers) ||
        !std::ranges::all_of(record.layers, is_store_id)) {
        throw std::runtime_error{"the store's record of the image " + id + " is damaged; delete its folder in images/"};
    }
    record.id = std::move(id);
    record.image_layers = static_cast<std::uint64_t>(*count);
    const auto& snapshot = member(json, "snapshot");
    if (const auto* created = member(snapshot, "created_ms").if_int64()) {
        record.snapshot = {text_of(member(snapshot, "name")),
                           std::chrono::system_clock::time_point{std::chrono::milliseconds{*created}}};
    }
    return record;
}

bool is_store_id(std::string_view text) {
    return (text.size() == 64 || text.size() == 32) && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

account_files read_image_accounts(const layer_store::store& store, const std::vector<std::string>& layers) {
    std::vector<std::string> roots;
    for (const auto& id : std::views::reverse(layers)) {
        roots.push_back(store.layer_root(id));
    }
    return {read_through_layers(roots, "/etc/passwd"), read_through_layers(roots, "/etc/group")};
}

} // namespace cofferdam::oci
