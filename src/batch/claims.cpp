#include "batch/claims.hpp"

#include "base/text.hpp"
#include "engine/image_name.hpp"
#include "scheduler/admission.hpp"
#include "workspace/workspace_key.hpp"

namespace cofferdam::batch {

std::string claims::refusal_of(const line& asked, const claim& wants, std::uint64_t awaited_memory) const {
    if (asked.closes || !asked.snapshot.empty()) {
        return "there is no open sandbox " + quote(asked.sandbox);
    }
    std::uint64_t held = 0;
    for (const auto& [name, claimed] : claimed_) {
        if (const auto& key = wants.workspace_key; key && claimed.workspace_key == key) {
            return "the sandbox " + quote(name) + " has " + workspace::describe_workspace(workspace::id_of(*key)) +
                   "; use it, or close it";
        }
        held += claimed.memory;
    }
    // Sandboxes must leave enough for one run with the options' limit, though one sandbox is always allowed.
    const bool opens_sandbox = !asked.sandbox.empty();
    const auto room = std::max(max_memory.value_or(default_memory_limit(local_memory())), 2 * one_run_);
    const bool fits = held == 0 || held + wants.memory + (opens_sandbox ? one_run_ : 0) <= room;
    if (opens_sandbox && awaited_memory > one_run_ && held + wants.memory + awaited_memory > room) {
        return "this sandbox would leave too little memory for an earlier line that still waits; change --max-memory";
    }
    if (opens_sandbox && (!fits || claimed_.size() >= max_open_)) {
        return "there is room for " + std::to_string(claimed_.size()) +
               " open sandboxes; close one, or change --max-sandboxes, --max-memory or --memory";
    }
    return fits ? "" : "the open sandboxes leave too little memory for this line; close one, or change --max-memory";
}

std::map<std::string, lock_mode> claims::admit(line& asked, const request::settings& container,
                                               std::uint64_t awaited_memory) {
    claim held{container.stored ? std::optional{workspace::key_of({container.tenant, container.workspace_name})}
                                : std::nullopt,
               container.memory.value_or(0)};
    if (const auto open = claimed_.find(asked.sandbox); open != claimed_.end()) {
        held = open->second;
    } else if (asked.error = refusal_of(asked, held, awaited_memory); !asked.error.empty()) {
        return {};
    }
    const auto shared_if = [](bool only_reads) { return only_reads ? lock_mode::shared : lock_mode::exclusive; };
    // A line that starts from a snapshot's name gets the image that the lines before it have saved there.
    const bool saves = !asked.snapshot.empty();
    std::map<std::string, lock_mode> needed{
        {"image " + with_default_tag(saves ? asked.snapshot : container.image), shared_if(!saves)}};
    if (held.workspace_key) {
        needed["workspace " + *held.workspace_key] =
            shared_if(asked.sandbox.empty() && container.workspace_access == access::read_only);
    }
    if (!asked.sandbox.empty()) {
        needed["sandbox " + asked.sandbox] = lock_mode::exclusive;
        claimed_.emplace(asked.sandbox, held);
    }
    if (asked.closes) {
        claimed_.erase(asked.sandbox);
    }
    return needed;
}

} // namespace cofferdam::batch
