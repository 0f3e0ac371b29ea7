#include "sqlite/disk_reserve.hpp"

#include "posix/descriptor.hpp"

#include <filesystem>

#include <fcntl.h>
#include <unistd.h>

namespace cofferdam::sqlite {
namespace {

constexpr off_t reserve_bytes = 1L << 20U;

} // namespace

disk_reserve::~disk_reserve() {
    if (released_) {
        fill();
    }
}

void disk_reserve::fill() const {
    std::error_code unknown;
    const auto available = std::filesystem::space(std::filesystem::path{path_}.parent_path(), unknown).available;
    if (!released_ && available < 4 * reserve_bytes) {
        return;
    }
    const descriptor file{::open(path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
    for (auto size = reserve_bytes; file && size > 0 && ::posix_fallocate(file.get(), 0, size) != 0;) {
        size -= reserve_bytes / 16;
    }
}

bool disk_reserve::release() {
    const bool existed = ::unlink(path_.c_str()) == 0;
    released_ = released_ || existed;
    return existed;
}

} // namespace cofferdam::sqlite
