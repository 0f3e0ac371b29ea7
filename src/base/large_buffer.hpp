#pragma once

#include <memory>
#include <string>

#include <sys/mman.h>

namespace cofferdam {

/// Asks for huge pages for a buffer that has not been used yet. Page faults otherwise take longer than filling it does.
inline void prefer_huge_pages(void* start, std::size_t size) {
    constexpr std::size_t huge_page = 2UL << 20U;
    if (std::align(huge_page, huge_page, start, size) != nullptr) {
        ::madvise(start, size - (size % huge_page), MADV_HUGEPAGE);
    }
}

inline void reserve_large(std::string& bytes, std::size_t size) {
    bytes.reserve(size);
    prefer_huge_pages(bytes.data(), size);
}

} // namespace cofferdam
