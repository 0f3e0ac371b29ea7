#include "engine/guest_files.hpp"

#include "base/embed.hpp"
#include "base/text.hpp"
#include "guest_build.hpp"

#include <numeric>

COFFERDAM_EMBED(cofferdam_guest_bytes, COFFERDAM_GUEST_PATH)
COFFERDAM_EMBED(cofferdam_helper_bytes, COFFERDAM_HELPER_PATH)

namespace cofferdam {
namespace {

constexpr std::size_t tar_block = 512;

std::string tar_octal(std::size_t value, std::size_t digits) {
    std::string text(digits, '0');
    for (; digits > 0; value /= 8) {
        text[--digits] = static_cast<char>('0' + (value % 8));
    }
    return text;
}

/// Appends a ustar entry that root owns.
void append_tar_entry(std::string& archive, std::string_view name, std::string_view content) {
    std::string header(tar_block, '\0');
    const auto put = [&](std::size_t offset, std::string_view field) { header.replace(offset, field.size(), field); };
    put(0, name);
    put(100, tar_octal(0555, 7));
    put(124, tar_octal(content.size(), 11));
    put(148, "        0"); // The checksum's field counts as spaces, and the file's type follows it.
    put(257, "ustar");
    put(263, "00");
    put(148, tar_octal(std::accumulate(header.begin(), header.end(), 0U), 7));
    archive += header;
    archive += content;
    archive.append((tar_block - (content.size() % tar_block)) % tar_block, '\0');
}

} // namespace

std::string_view guest_program() {
    return cofferdam_guest_bytes();
}

std::string_view helper_program() {
    return cofferdam_helper_bytes();
}

std::string programs_hash() {
    return COFFERDAM_GUEST_HASH COFFERDAM_HELPER_HASH;
}

std::string_view guest_architecture() {
#if defined(__aarch64__)
    return "aarch64";
#else
    return "x86_64";
#endif
}

std::string guest_volume() {
    return "cofferdam-guest-" COFFERDAM_GUEST_HASH;
}

std::string guest_image(const std::string& repository) {
    return repository + ":" COFFERDAM_GUEST_HASH;
}

std::string guest_file(std::string_view name) {
    return std::string{guest_folder} + '/' + std::string{name};
}

std::string make_archive(const std::map<std::string, std::string_view>& files) {
    std::string archive;
    for (const auto& [name, content] : files) {
        append_tar_entry(archive, name, content);
    }
    return archive.append(2 * tar_block, '\0');
}

guest_installer make_guest_installer(const std::string& image) {
    // The file arrives under a unique name, since other processes may be installing or running the guest meanwhile.
    const auto new_guest = "guest." + random_name();

    guest_installer installer;
    installer.archive = make_archive({{new_guest, guest_program()}});

    auto& spec = installer.spec;
    spec.image = image;
    spec.command = {guest_file(new_guest), "install", guest_file(new_guest), guest_file("guest")};
    // Root owns the volume, and needs no capability. Nothing from the image is executed.
    spec.user = {0, 0};
    spec.hardening.non_root = false;
    spec.working_directory = "/";
    spec.guest_writable = true;
    return installer;
}

} // namespace cofferdam
