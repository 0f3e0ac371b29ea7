#pragma once

#include <string>
#include <vector>

namespace cofferdam {

/// Returns an argv or envp that points into `strings`, which must outlive it. The guest uses this too.
inline std::vector<char*> pointers_to(std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (auto& text : strings) {
        pointers.push_back(text.data());
    }
    pointers.push_back(nullptr);
    return pointers;
}

} // namespace cofferdam
