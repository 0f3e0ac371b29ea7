#include "posix/files.hpp"

#include "base/text.hpp"
#include "posix/paths.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam {

void throw_errno(std::string_view action, std::string_view path) {
    const int error = errno;
    throw std::system_error{error, std::generic_category(), "cannot " + std::string{action} + ' ' + quote(path)};
}

descriptor open_file(const std::string& path, int flags, mode_t mode) {
    descriptor file{::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode)};
    if (!file) {
        throw_errno("open", path);
    }
    return file;
}

std::string_view read_part(const descriptor& file, std::span<char> buffer, std::string_view path) {
    std::size_t filled = 0;
    while (filled < buffer.size()) {
        const auto size = ::read(file.get(), buffer.data() + filled, buffer.size() - filled);
        if (size == 0) {
            break;
        }
        if (size > 0) {
            filled += static_cast<std::size_t>(size);
        } else if (errno != EINTR) {
            throw_errno("read", path);
        }
    }
    return {buffer.data(), filled};
}

part_source parts_of(const descriptor& file, std::string_view path, std::uint64_t size) {
    return [&file, path, size, block = std::string(std::min<std::uint64_t>(size, 256UL << 10U), '\0')]() mutable {
        const auto part = read_part(file, std::span{block}.first(std::min<std::uint64_t>(size, block.size())), path);
        size -= part.size();
        return part;
    };
}

std::string read_rest(const descriptor& file, std::string_view path, std::size_t max_size) {
    std::string text;
    std::array<char, 16UL << 10U> block;
    for (auto part = read_part(file, block, path); !part.empty(); part = read_part(file, block, path)) {
        text += part;
        if (text.size() > max_size) {
            errno = EFBIG;
            throw_errno("read over " + std::to_string(max_size) + " bytes of", path);
        }
    }
    return text;
}

void write_whole(const descriptor& file, std::string_view bytes, std::string_view path) {
    if (!write_all(file.get(), bytes)) {
        throw_errno("write", path);
    }
}

bool is_inside(const std::filesystem::path& path, const std::filesystem::path& folder) {
    std::error_code error;
    const auto real_folder = canonical(folder, error);
    const auto real_path = error ? path : weakly_canonical(absolute(path, error), error);
    return !error && (real_folder == "/" || within(real_path.native(), real_folder.native()));
}

bool make_private_folder(const std::string& path) {
    int result = ::mkdir(path.c_str(), S_IRWXU);
    if (result != 0 && errno == ENOENT) {
        std::error_code ignored; // The second mkdir reports any failure.
        std::filesystem::create_directories(std::filesystem::path{path}.parent_path(), ignored);
        result = ::mkdir(path.c_str(), S_IRWXU);
    }
    if (result != 0 && errno != EEXIST) {
        throw_errno("make the folder", path);
    }
    return result == 0;
}

} // namespace cofferdam
