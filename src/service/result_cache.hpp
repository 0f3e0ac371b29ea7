#pragma once

#include "base/clock.hpp"

#include <cofferdam/result.hpp>

#include <list>
#include <memory>

namespace cofferdam::service {

/// Keeps results for a while. When it is full, it drops those that were used longest ago.
class result_cache {
public:
    explicit result_cache(std::size_t max_bytes) : max_bytes_(max_bytes) {}

    /// Returns null if there is none, or it has expired.
    std::shared_ptr<const result> find(const std::string& key);
    void add(const std::string& key, std::shared_ptr<const result> outcome, clock::time_point expiry);

private:
    struct entry {
        std::string key;
        std::shared_ptr<const result> outcome;
        clock::time_point expiry;
        std::size_t bytes;
    };

    void drop(const std::string& key);

    std::size_t max_bytes_;
    std::size_t bytes_ = 0;
    std::list<entry> by_use_; ///< The latest is last.
    std::map<std::string, std::list<entry>::iterator> by_key_;
};

} // namespace cofferdam::service
