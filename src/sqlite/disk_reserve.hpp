#pragma once

#include "sqlite/connection.hpp"

#include <atomic>

namespace cofferdam::sqlite {

/// A file that holds a little of the disk back. SQLite needs room even to read or to delete, so without it a full disk
/// could not be freed.
///
/// Thread safety: any member function may be called from any thread.
class disk_reserve {
public:
    explicit disk_reserve(std::string path) : path_(std::move(path)) {}
    disk_reserve(const disk_reserve&) = delete;
    disk_reserve& operator=(const disk_reserve&) = delete;
    ~disk_reserve();

    /// Makes the file, if the disk has ample room. After `release` it takes back as much as there is.
    void fill() const;
    /// Deletes the file until `fill` is called or this object is destroyed. Returns false if there was none.
    bool release();

    /// Calls `work`, and again without the reserve if the disk was full.
    template <class Work>
    void use_if_full(Work work) {
        try {
            work();
        } catch (const disk_full&) {
            if (!release()) {
                throw;
            }
            work();
        }
    }

private:
    std::string path_;
    std::atomic<bool> released_ = false;
};

} // namespace cofferdam::sqlite
