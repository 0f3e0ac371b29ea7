#include "service/sandbox_registry.hpp"

#include "base/json_writer.hpp"

namespace cofferdam::service {

std::string_view sandbox_registry::replica_of(std::string_view id) {
    const auto hyphen = id.rfind('-');
    return hyphen == std::string_view::npos ? "" : id.substr(hyphen + 1);
}

bool sandbox_registry::is_elsewhere(std::string_view id) const {
    return !replica_.empty() && !replica_of(id).empty() && replica_of(id) != replica_;
}

std::string sandbox_registry::id_of(const sandbox& box) const {
    return replica_.empty() ? box.id() : box.id() + '-' + replica_;
}

sandbox_registry::entry& sandbox_registry::add(sandbox opened, std::shared_ptr<grant> key) {
    const auto id = id_of(opened);
    auto& added = open_[id];
    added.box = std::move(opened);
    added.opened_by = std::move(key);
    added.box.async_wait(
        detail::handler<sandbox_report>{[this, id](error_code, const sandbox_report&) { open_.erase(id); }});
    return added;
}

sandbox_registry::entry* sandbox_registry::find(const std::string& id, const grant& key) {
    const auto found = open_.find(id);
    return found != open_.end() && &found->second.opened_by->owner == &key.owner ? &found->second : nullptr;
}

sandbox_registry::entry* sandbox_registry::find_to_use(const std::string& id, const grant& key) {
    auto* found = find(id, key);
    if (found != nullptr && !key.covers(*found->opened_by)) {
        throw serve::forbidden{"the sandbox was opened with a key that allows more than this one"};
    }
    return found;
}

std::vector<std::string> sandbox_registry::list(const grant& key) const {
    std::vector<std::string> described;
    for (const auto& [id, open] : open_) {
        if (&open.opened_by->owner == &key.owner) {
            json_object fields;
            fields.text("id", id);
            fields.flag("detached", open.is_detached);
            fields.text_or_null("label", open.label);
            fields.text("image", open.image);
            fields.milliseconds("age_ms", time_since(open.opened_at));
            described.push_back(fields.finish());
        }
    }
    return described;
}

void sandbox_registry::close_revoked() {
    std::erase_if(open_, [](const auto& item) { return item.second.opened_by->is_revoked; });
}

} // namespace cofferdam::service
