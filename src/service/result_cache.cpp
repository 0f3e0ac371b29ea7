#include "service/result_cache.hpp"

namespace cofferdam::service {

std::shared_ptr<const result> result_cache::find(const std::string& key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end() || found->second->expiry <= clock::now()) {
        return nullptr;
    }
    by_use_.splice(by_use_.end(), by_use_, found->second);
    return found->second->outcome;
}

void result_cache::add(const std::string& key, std::shared_ptr<const result> outcome, clock::time_point expiry) {
    auto bytes = sizeof(result) + outcome->out.data.size() + outcome->err.data.size();
    for (const auto& [path, content] : outcome->files) {
        bytes += content.size();
    }
    drop(key);
    by_key_[key] = by_use_.insert(by_use_.end(), {key, std::move(outcome), expiry, bytes});
    bytes_ += bytes;
    while (!by_use_.empty() && (bytes_ > max_bytes_ || by_use_.front().expiry <= clock::now())) {
        drop(by_use_.front().key);
    }
}

void result_cache::drop(const std::string& key) {
    if (const auto dropped = by_key_.extract(key)) {
        bytes_ -= dropped.mapped()->bytes;
        by_use_.erase(dropped.mapped());
    }
}

} // namespace cofferdam::service
