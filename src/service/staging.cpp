#include "service/staging.hpp"

#include "base/background.hpp"
#include "base/digest.hpp"
#include "base/text.hpp"
#include "filetree/tree_deleter.hpp"
#include "posix/files.hpp"
#include "service/archive.hpp"

namespace cofferdam::service {

std::filesystem::path staging_area::make_folder(const std::string& name) {
    if (root_.empty() || !std::filesystem::exists(root_)) {
        auto pattern = (std::filesystem::temp_directory_path() / (std::string{folder_prefix} + "XXXXXX")).native();
        if (::mkdtemp(pattern.data()) == nullptr) {
            throw_errno("create", pattern);
        }
        root_ = pattern;
    }
    auto folder = root_ / name;
    while (!std::filesystem::create_directory(folder)) {
        folder = root_ / random_name();
    }
    return folder;
}

void staging_area::remove() {
    if (!root_.empty()) {
        filetree::remove_tree(AT_FDCWD, std::exchange(root_, {}));
    }
}

staged_copies::~staged_copies() {
    if (!folder_.empty()) {
        spawn(loop_, offload([folder = folder_] { filetree::remove_tree(AT_FDCWD, folder); }, effort::bulk),
              [](const failure&) {});
    }
}

std::filesystem::path staged_copies::input(std::size_t number) const {
    return folder_ / ("in-" + std::to_string(number));
}

std::filesystem::path staged_copies::output(std::size_t number) const {
    return folder_ / ("out-" + std::to_string(number));
}

awaitable<void> staged_copies::prepare(staging_area& area, std::string purpose, std::vector<std::string> archives,
                                       condition is_cancelled) {
    const bool is_granted = co_await slot_.wait(std::move(is_cancelled));
    if (!is_granted) {
        co_return;
    }
    sha256 digest;
    const auto add_to_digest = [&] { hash_value(digest, std::pair{std::string_view{purpose}, std::span{archives}}); };
    co_await offload(add_to_digest, effort::bulk);
    folder_ = area.make_folder(to_hex(digest.finish()));
    const auto unpack = [&] {
        for (std::size_t i = 0; i < archives.size(); ++i) {
            std::filesystem::create_directory(input(i));
            unpack_archive(std::exchange(archives[i], {}), input(i));
        }
    };
    co_await offload(unpack, effort::bulk);
}

awaitable<packed_copies> staged_copies::pack(std::size_t count, std::size_t max_bytes) const {
    packed_copies packed;
    const auto pack_all = [&] {
        for (std::size_t i = 0; i < count; ++i) {
            try {
                auto archive = pack_archive(output(i), max_bytes - packed.bytes);
                packed.bytes += archive.size();
                packed.archives[std::to_string(i)] = std::move(archive);
            } catch (const std::system_error& thrown) {
                packed.errors[std::to_string(i)] = thrown.code().value();
            }
        }
    };
    co_await offload(pack_all, effort::bulk);
    co_return packed;
}

} // namespace cofferdam::service
