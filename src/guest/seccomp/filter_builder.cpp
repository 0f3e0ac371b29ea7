#include "guest/seccomp/filter_builder.hpp"

#include <cstddef>

#include <linux/audit.h>
#include <sys/prctl.h>
#include <unistd.h>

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
program only_if(std::uint16_t test, std::uint32_t value, program body) {
    body.insert(body.begin(),
                sock_filter BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, static_cast<std::uint8_t>(body.size())));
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
    program body{return_action(result)};
    for (const auto& [offset, value, test] : conditions) {
        body = only_if(test, value, std::move(body));
        body.insert(body.begin(), load(offset));
    }
    append(rules, {load(offsetof(seccomp_data, nr)), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, ~x32_bit)});
    append(rules, only_if(BPF_JEQ, number, std::move(body)));
}

void filter_builder::add(system_call call, std::initializer_list<condition> conditions, action result) {
    append_rule(native_, call.native, conditions, result);
    append_rule(compat_, call.compat, conditions, result);
}

void filter_builder::on_any_32_bit_call(action result) {
    compat_ = {return_action(result)};
    native_ = {load(offsetof(seccomp_data, nr))};
    append(native_, only_if(BPF_JSET, x32_bit, {return_action(result)}));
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
