#include "guest/erase_memory.hpp"

#include "protocol/frame.hpp"

#include <array>
#include <cstdlib>
#include <cstring>

#include <malloc.h>

// NOLINTBEGIN(cert-dcl54-cpp, misc-new-delete-overloads): the library's `operator new` calls malloc.
void operator delete(void* block) noexcept {
    if (block != nullptr) {
        ::explicit_bzero(block, ::malloc_usable_size(block));
        std::free(block);
    }
}

void operator delete(void* block, std::size_t /*size*/) noexcept {
    operator delete(block);
}
// NOLINTEND(cert-dcl54-cpp, misc-new-delete-overloads)

namespace cofferdam::guest {

[[gnu::noinline]] void erase_stack() {
    // The deepest calls hold one frame's payload.
    std::array<char, protocol::max_payload + (16UL << 10U)> used;
    ::explicit_bzero(used.data(), used.size());
}

} // namespace cofferdam::guest
