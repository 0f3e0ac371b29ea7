#pragma once

#include "posix/descriptor.hpp"
#include "testing/shell.hpp"

#include <cofferdam/store.hpp>

#include <map>
#include <random>

namespace testing {

/// By path: the kind and the content. It is made without the code under test, and leaves FIFOs out.
using picture = std::map<std::string, std::string>;
picture picture_of(const std::string& folder);

/// Makes a few changes of any kind. Links may point into `outside`, and are never followed.
void edit_at_random(const std::string& folder, std::mt19937& random, const std::string& outside);

/// Tells of any opening, reading or changing of a folder and of the files in it.
class tripwire {
public:
    explicit tripwire(const std::string& folder);
    /// The names that were touched since the last call; "." for the folder itself.
    std::string touched();

private:
    cofferdam::descriptor watcher_;
};

/// Calls `on_step` before each call to `inner` or its transactions, and after a commit.
std::shared_ptr<cofferdam::store> observed(std::shared_ptr<cofferdam::store> inner,
                                           std::function<void(std::string_view)> on_step);

} // namespace testing
