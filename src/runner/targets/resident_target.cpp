#include "runner/targets/resident_target.hpp"

#include "runner/request_parts.hpp"

namespace cofferdam::detail {

void resident_target::join_queue(sandbox_impl::residents& all, const std::string& name, const char* noun) {
    places_.emplace_back(all.mutex, run_->runner->strand, name, noun);
}

awaitable<void> resident_target::wait_until_free() {
    const bool is_free = std::ranges::all_of(places_, [](const place& taken) { return taken.lock.owned(); });
    return run_->runner->queue_for_lock(!is_free, acquire_places());
}

awaitable<void> resident_target::acquire_places() {
    const auto timeout = run_->settings().queue_timeout.value_or(run_->runner->config.admission.queue_timeout);
    const auto deadline = after(timeout);
    for (auto& taken : places_) {
        const bool in_time = co_await taken.lock.acquire(*run_->op, deadline);
        if (!in_time) {
            throw failure{errc::queue_timeout,
                          "the " + std::string{taken.noun} + " was still busy after " + to_text(timeout)};
        }
    }
}

void resident_target::adapt_command(protocol::command& command) {
    sandbox_target::adapt_command(command);
    command.input_size = 0;
    command.shell = describe().name;
    command.env = to_variables(own_env_);
    command.cwd = own_cwd_;
    command.shell_env = to_variables(sandbox_->resolved_template().env);
    command.shell_cwd = sandbox_->resolved_template().cwd;
}

awaitable<void> resident_target::release() {
    if (const auto* command = run_->command_execution.get();
        command != nullptr && command->finished() && !sandbox_->end_reason()) {
        auto process = describe();
        if (process.all.alive.erase(process.name) > 0 && command->started()->new_shell) {
            add_warning(run_->outcome, std::move(process.replaced));
        }
        if (command->finished()->shell_lost) {
            add_warning(run_->outcome, std::move(process.ended));
        } else {
            process.all.alive.insert(process.name);
        }
    }
    places_.clear();
    return sandbox_target::release();
}

awaitable<void> shell_target::prepare() {
    enter(placement::sandbox);
    validate_shell_env(own_env_);
    join_queue(sandbox_->shells, run_->settings().shell, "shell");
    return fit_and_validate();
}

resident_target::resident shell_target::describe() const {
    return {sandbox_->shells,
            run_->settings().shell,
            {warning_code::shell_ended,
             "the shell has ended, as by exit, exec, a signal or a failure under set -e; its "
             "directory, variables and functions are lost; the next command gets a new shell"},
            {warning_code::shell_replaced, "the shell was lost since its last command; this one ran in a new shell"}};
}

awaitable<void> interpreter_target::prepare() {
    enter(placement::sandbox);
    if (const auto& shell = run_->settings().shell; !shell.empty()) {
        join_queue(sandbox_->shells, shell, "shell");
    }
    join_queue(sandbox_->interpreters, run_->settings().interpreter, "interpreter");
    return fit_and_validate();
}

resident_target::resident interpreter_target::describe() const {
    return {
        sandbox_->interpreters,
        run_->settings().interpreter,
        {warning_code::interpreter_ended,
         "the interpreter has ended, as by a crash, a limit or an interrupt that it did not heed; its variables and "
         "imports are lost; the next cell gets a new interpreter"},
        {warning_code::interpreter_replaced,
         "the interpreter was lost since its last cell, with its variables and imports; this cell ran in a new one"}};
}

} // namespace cofferdam::detail
