#include "engine/start_caches.hpp"

#include <algorithm>

namespace cofferdam {

bool mount_backoff::claim_attempt(clock::time_point now) {
    if (!next_attempt_) {
        return true;
    }
    if (now < *next_attempt_) {
        return false;
    }
    interval_ = std::min<clock::duration>(interval_ * 2, max_interval);
    next_attempt_ = now + interval_;
    return true;
}

void mount_backoff::record_failure(clock::time_point now) {
    if (!next_attempt_) {
        interval_ = first_interval;
        next_attempt_ = now + interval_;
    }
}

std::optional<image_volumes> volume_cache::find(const std::string& image, clock::time_point now) const {
    const auto entry = images_.find(image);
    return entry != images_.end() && now < entry->second.expiry ? std::optional{entry->second} : std::nullopt;
}

void volume_cache::update(const std::string& image, const std::string& image_id,
                          const std::vector<std::string>& folders, clock::time_point now) {
    if (image_id.empty()) {
        return;
    }
    auto& volumes = images_[image];
    if (volumes.image_id != image_id || now >= volumes.expiry) {
        volumes = {image_id, {}, now + lifetime};
    }
    volumes.folders.insert(folders.begin(), folders.end());
    if (volumes.folders.empty() || volumes.folders.size() > max_folders) {
        images_.erase(image);
    }
    if (images_.size() > max_images) {
        images_.erase(std::ranges::min_element(images_, {}, [](const auto& entry) { return entry.second.expiry; }));
    }
}

} // namespace cofferdam
