#include "workspace/staged_tree.hpp"

#include "base/text.hpp"

namespace cofferdam::workspace {
namespace {

constexpr std::string_view staged_prefix = ".cofferdam-staged-";
constexpr std::size_t staged_digits = 32;

} // namespace

staged_tree::staged_tree(store& backing_store)
    : store_(backing_store), name_{std::string{staged_prefix} + random_name(staged_digits), {}} {}

staged_tree::~staged_tree() {
    try {
        store_.remove(name_);
    } catch (...) { // NOLINT(bugprone-empty-catch)
        // `remove_abandoned` gets it later.
    }
}

bool staged_tree::is_staged(const store::summary& tree) {
    return tree.name.tenant.starts_with(staged_prefix) &&
           tree.name.tenant.size() == staged_prefix.size() + staged_digits;
}

void staged_tree::remove_abandoned(store& backing_store) {
    for (const auto& tree : backing_store.catalogue()) {
        if (is_staged(tree) && tree.saved < std::chrono::system_clock::now() - std::chrono::days{1}) {
            backing_store.remove(tree.name);
        }
    }
}

} // namespace cofferdam::workspace
