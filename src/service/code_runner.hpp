#pragma once

#include "base/async_mutex.hpp"
#include "service/exchange.hpp"
#include "service/languages.hpp"
#include "service/result_cache.hpp"
#include "service/spare_cores.hpp"

#include <cofferdam/runner.hpp>

namespace cofferdam::service {

/// Serves SandboxFusion's /run_code.
///
/// verl takes every answer but a 504 for a verdict on the code. So whatever a later attempt could avoid gets a 504, and
/// gets it before verl stops waiting.
class code_runner {
public:
    code_runner(runner& commands, language_table languages) : runner_(commands), languages_(std::move(languages)) {}

    awaitable<response> serve(exchange& call);

private:
    struct job;

    /// Waits until the step can have a core. Throws if the program could then not have its whole time.
    awaitable<void> wait_for_core(job& work, permit& slot);
    /// Runs one step. Throws if that gives no verdict on the code.
    awaitable<result> run_step(job& work, request step);
    /// The same, unless a step with this `key` has run lately or is running.
    awaitable<std::shared_ptr<const result>> run_step_once(job& work, request step, std::string key);
    awaitable<void> compile_and_run(job& work);
    /// Tells code that has failed from an image that lacks its language, and throws for that.
    awaitable<void> require_language(job& work);

    runner& runner_;
    language_table languages_;
    result_cache results_{256UL << 20U};
    async_mutex steps_; ///< By their keys.
    spare_cores spare_cores_{runner_};
};

} // namespace cofferdam::service
