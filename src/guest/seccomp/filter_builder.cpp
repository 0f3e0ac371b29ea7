#include "guest/seccomp/filter_builder.hpp"

#include <algorithm>
#include <cstddef>

#include <linux/audit.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

// The linker defines these.
extern "C" const char code_start __asm__("__executable_start");
extern "C" const char code_end __asm__("etext");

namespace cofferdam::guest::seccomp {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t native_arch = AUDIT_ARCH_X86_64;
#else
constexpr std::uint32_t native_arch = AUDIT_ARCH_AARCH64;
#endif

/// An x32 call has the native architecture, and this bit set in its number.
constexpr std::uint32_t x32_bit = 0x40000000;

sock_filter load(std::uint32_t offset) {
    return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
}

/// Returns `body` behind a test that skips it unless the loaded word passes. A jump can skip 255 instructions.
program only_if(std::uint16_t test, std::uint32_t value, program body, bool negated = false) {
    const auto skip = static_cast<std::uint8_t>(body.size());
    constexpr std::uint8_t enter = 0;
    body.insert(body.begin(),
                sock_filter BPF_JUMP(BPF_JMP | test | BPF_K, value, negated ? skip : enter, negated ? enter : skip));
    return body;
}

/// Returns code that takes the action if all the conditions hold.
program action_if(std::initializer_list<condition> conditions, action result) {
    program body{BPF_STMT(BPF_RET | BPF_K, result)};
    for (const auto& [offset, value, test, negated] : conditions) {
        body = only_if(test, value, std::move(body), negated);
        body.insert(body.begin(), load(offset));
    }
    return body;
}

void append(program& code, const program& suffix) {
    code.insert(code.end(), suffix.begin(), suffix.end());
}

} // namespace

condition argument_is(std::uint32_t index, std::uint32_t value) {
    return {static_cast<std::uint32_t>(offsetof(seccomp_data, args) + (index * sizeof(std::uint64_t))), value};
}

condition argument_has_any(std::uint32_t index, std::uint32_t bits) {
    return {argument_is(index, bits).offset, bits, BPF_JSET};
}

condition high_half_is(std::uint32_t index, std::uint32_t value) {
    return {argument_is(index, value).offset + 4, value};
}

void filter_builder::append_rule(program& rules, std::uint32_t number, std::initializer_list<condition> conditions,
                                 action result) {
    if (number == no_call) {
        return;
    }
    append(rules, {load(offsetof(seccomp_data, nr)), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~x32_bit)});
    append(rules, only_if(BPF_JEQ, number, action_if(conditions, result)));
}

void filter_builder::add(system_call call, std::initializer_list<condition> conditions, action result) {
    add(call, conditions, result, result);
}

void filter_builder::add(system_call call, std::initializer_list<condition> conditions, action result,
                         action compat_result) {
    append_rule(native_, call.native, conditions, result);
    append_rule(compat_, call.compat, conditions, compat_result);
}

void filter_builder::add_ranges(std::span<const number_range> native, std::span<const number_range> compat,
                                action result) {
    for (const auto& [rules, ranges] : {std::pair{&native_, native}, {&compat_, compat}}) {
        rules->push_back(load(offsetof(seccomp_data, nr)));
        for (const auto& [first, last] : ranges) {
            append(*rules, only_if(BPF_JGE, first, only_if(BPF_JGT, last, {return_action(result)}, true)));
        }
    }
}

void filter_builder::deny_new_namespaces() {
    constexpr std::uint32_t new_namespaces =
        CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
    add(calls::clone, {argument_has_any(0, new_namespaces)}, deny);
    add(calls::clone3, {}, fail_with(ENOSYS));
}

void filter_builder::deny_x32() {
    append(native_, action_if({{offsetof(seccomp_data, nr), x32_bit, BPF_JSET}}, fail_with(ENOSYS)));
}

void filter_builder::allow_own_code() {
    constexpr std::uint32_t low = offsetof(seccomp_data, instruction_pointer);
    const auto end = reinterpret_cast<std::uintptr_t>(&code_end);
    // A filter compares 32 bits at a time, and the code may cross a multiple of 4 GiB.
    for (auto first = reinterpret_cast<std::uintptr_t>(&code_start); first < end; first = (first | UINT32_MAX) + 1) {
        const auto last = std::min<std::uintptr_t>(end, first | UINT32_MAX);
        append(native_, action_if({{low + 4, static_cast<std::uint32_t>(first >> 32U)},
                                   {low, static_cast<std::uint32_t>(first), BPF_JGE},
                                   {low, static_cast<std::uint32_t>(last), BPF_JGT, true}},
                                  allow));
    }
}

program filter_builder::build() const {
    // The architecture test uses a long jump, since the native rules may be more than a conditional one can skip.
    program code{load(offsetof(seccomp_data, arch)), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, native_arch, 1, 0),
                 BPF_STMT(BPF_JMP | BPF_JA, static_cast<std::uint32_t>(native_.size() + 1))};
    for (const auto* rules : {&native_, &compat_}) {
        append(code, *rules);
        code.push_back(return_action(allow));
    }
    return code;
}

int install(const program& filter, unsigned flags) {
    const sock_fprog header{static_cast<unsigned short>(filter.size()), const_cast<sock_filter*>(filter.data())};
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
        return -1;
    }
    return static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &header));
}

} // namespace cofferdam::guest::seccomp
