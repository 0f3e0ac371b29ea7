#include "filetree/node.hpp"

#include <algorithm>
#include <memory>

namespace cofferdam::filetree {

bool node_sink::copy_from(const descriptor& file, std::uint64_t size) {
    const auto capacity = static_cast<off_t>(std::min<std::uint64_t>(size, 256UL << 10U));
    const auto buffer = std::make_unique_for_overwrite<char[]>(static_cast<std::size_t>(capacity));
    const auto end = static_cast<off_t>(size);
    // A file of one block has no hole that is worth finding.
    for (off_t offset = 0, data_end = end > 4096 ? 0 : end; offset < end;) {
        if (offset >= data_end) {
            offset = ::lseek(file.get(), offset, SEEK_DATA);
            data_end = offset < 0 ? -1 : std::min(::lseek(file.get(), offset, SEEK_HOLE), end);
            if (data_end <= offset || offset < 0) {
                return data_end >= 0 || errno == ENXIO;
            }
        }
        const auto wanted = static_cast<std::size_t>(std::min(capacity, data_end - offset));
        const auto count = ::pread(file.get(), buffer.get(), wanted, offset);
        if (count <= 0 || !write(static_cast<std::uint64_t>(offset), {buffer.get(), static_cast<std::size_t>(count)})) {
            return count == 0;
        }
        offset += count;
    }
    return true;
}

} // namespace cofferdam::filetree
