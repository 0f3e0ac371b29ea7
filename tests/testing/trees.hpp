#pragma once

#include "posix/descriptor.hpp"
#include "testing/shell.hpp"

#include <cofferdam/store.hpp>

#include <map>
#include <random>

namespace testing {

/// Maps the path of each entry of a tree to its kind and content.
using tree_contents = std::map<std::string, std::string>;
/// Reads a tree without using the code under test. FIFOs are left out.
tree_contents read_tree(const std::string& folder);

/// Makes a few changes of any kind. Links may point into `outside`, and are never followed.
void edit_at_random(const std::string& folder, std::mt19937& random, const std::string& outside);

/// Detects any opening, reading or changing of a folder and of the files in it.
class access_watcher {
public:
    explicit access_watcher(const std::string& folder);
    /// Returns the names that were touched since the last call, with "." for the folder itself.
    std::string touched();

private:
    cofferdam::descriptor watcher_;
};

/// Wraps a store, so that `on_step` is called before each call to it or its transactions, and after a commit.
std::shared_ptr<cofferdam::store> observe_store(std::shared_ptr<cofferdam::store> inner,
                                                std::function<void(std::string_view)> on_step);

} // namespace testing
