#pragma once

// Lets the guest decide on some of its commands' system calls, which wait meanwhile.

#include "guest/posix.hpp"
#include "guest/seccomp/filter_builder.hpp"

#include <array>
#include <optional>
#include <vector>

namespace cofferdam::guest::seccomp {

/// A native system call that waits for the guest's answer.
class held_call {
public:
    held_call(const descriptor& listener, const seccomp_notif& notification)
        : listener_(listener), notification_(notification) {}

    [[nodiscard]] bool is(system_call call) const { return std::cmp_equal(notification_.data.nr, call.native); }
    [[nodiscard]] pid_t pid() const { return static_cast<pid_t>(notification_.pid); }
    [[nodiscard]] std::uint64_t argument(int index) const { return notification_.data.args[index]; }

    /// Stands for an argument that the call does not have.
    static constexpr int none = -1;
    /// Returns a path by which the guest reaches the file that the call names, with a descriptor and a path in these
    /// arguments. Returns nothing if the caller's memory cannot be read. Use it under `with_access_to`.
    [[nodiscard]] std::optional<std::string> path(int descriptor_index, int path_index) const;

    /// Gives the caller a copy of `file`, and returns its number there, or -1 with errno set.
    [[nodiscard]] int give_descriptor(const descriptor& file, bool close_on_exec) const;

private:
    const descriptor& listener_;
    const seccomp_notif& notification_;
};

/// What becomes of a `held_call`.
struct call_answer {
    int error = 0;          ///< An errno, or 0.
    std::int64_t value = 0; ///< What the call returns if there is no error.
    bool proceeds = false;  ///< The kernel performs the call, and reads its arguments again.
};

inline constexpr call_answer proceed{.proceeds = true};

/// Random values with which the guest's own call passes a rule that would hold it, as its unused arguments 4 and 5.
using call_secret = std::array<std::uint32_t, 2>;

/// Takes care of one kind of call.
class call_handler {
public:
    virtual ~call_handler() = default;

    /// Adds the handler's rules. Unless the kernel `can_hold` calls, none may have the action `notify_guest`.
    virtual void add_rules(filter_builder& filter, bool can_hold, const call_secret& secret) = 0;
    /// Returns nothing for a call that is not this handler's.
    virtual std::optional<call_answer> answer(const held_call& call) = 0;
};

/// Serves all the handlers through one filter, since a process can have only one that holds calls.
class supervisor {
public:
    /// Installs the handlers' rules, in their order, unless there is no handler. Returns false on failure.
    /// The handlers must outlive this object.
    bool install(std::vector<call_handler*> handlers);

    /// Whether a handler can give a descriptor to a caller, which takes Linux 5.9.
    [[nodiscard]] bool can_give_descriptors() const;

    [[nodiscard]] int poll_fd() const { return listener_.get(); }
    /// Answers one call.
    void serve() const;

private:
    std::vector<call_handler*> handlers_;
    descriptor listener_;
};

} // namespace cofferdam::guest::seccomp
