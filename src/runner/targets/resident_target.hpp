#pragma once

#include "runner/targets/sandbox_target.hpp"

#include <list>

namespace cofferdam::detail {

/// Runs the command in a process of the sandbox that outlives it. Each such process takes its runs one at a time, in
/// the order of the calls.
class resident_target : public sandbox_target {
public:
    using sandbox_target::sandbox_target;

    void adapt_command(protocol::command& command) final;
    awaitable<void> release() final;

protected:
    /// What differs between a shell and an interpreter.
    struct resident {
        sandbox_impl::residents& all;
        const std::string& name;
        run_warning ended;    ///< For the run with which the process has ended.
        run_warning replaced; ///< For the first run after it has ended by itself.
    };
    [[nodiscard]] virtual resident describe() const = 0;

    /// Takes a place in the queue of a process. Call it before anything can suspend, so that the places follow the
    /// order of the calls. `noun` must be a literal.
    void join_queue(sandbox_impl::residents& all, const std::string& name, const char* noun);

    // The request's own variables and directory, without the sandbox's, which the process has already.
    const std::map<std::string, std::string> own_env_ = run_->settings().env;
    const std::string own_cwd_ = run_->settings().cwd;

private:
    struct place {
        place(async_mutex& mutex, const executor& strand, const std::string& name, const char* what)
            : lock(mutex, strand, name), noun(what) {}

        async_lock lock;
        const char* noun;
    };

    awaitable<void> wait_until_free() final;
    awaitable<void> acquire_places();

    std::list<place> places_;
};

/// Runs the command in one of the sandbox's persistent shells.
class shell_target final : public resident_target {
public:
    using resident_target::resident_target;

    awaitable<void> prepare() override;

private:
    [[nodiscard]] resident describe() const override;
};

/// Runs Python source as a cell of one of the sandbox's interpreters. If the request names a shell too, the cell also
/// takes its turn among that shell's commands.
class interpreter_target final : public resident_target {
public:
    using resident_target::resident_target;

    awaitable<void> prepare() override;

private:
    [[nodiscard]] resident describe() const override;
};

} // namespace cofferdam::detail
