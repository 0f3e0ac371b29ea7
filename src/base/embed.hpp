#pragma once

#include <string_view>

/// Defines `std::string_view name()`, the content of the file at `path`. Use it at global scope.
// The assembler takes megabytes at once, where the compiler would parse them byte by byte. The labels are global
// because link-time optimisation may part them from their use.
#define COFFERDAM_EMBED(name, path)                                                                                    \
    asm(".pushsection .rodata\n.globl " #name "_begin, " #name "_end\n.hidden " #name "_begin, " #name "_end\n" #name  \
        "_begin:\n.incbin \"" path "\"\n" #name "_end:\n.popsection");                                                 \
    extern "C" [[gnu::visibility("hidden")]] const char name##_begin[], name##_end[];                                  \
    static std::string_view name() {                                                                                   \
        return {name##_begin, name##_end};                                                                             \
    }
