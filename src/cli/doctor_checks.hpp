#pragma once

// Decides what `doctor` reports. Nothing here does any I/O.

#include <cofferdam/engine_info.hpp>
#include <cofferdam/error.hpp>
#include <cofferdam/options.hpp>
#include <cofferdam/request.hpp>
#include <cofferdam/result.hpp>

namespace cofferdam::cli {

/// One line of the report.
struct finding {
    enum class level {
        ok,   ///< The check was observed to hold. What is only claimed is never `ok`.
        note, ///< Advice, or something that could not be observed.
        fail,
    };

    level severity;
    std::string subject;
    std::string text;

    [[nodiscard]] std::string line() const;
};

/// Returns the line for a limit on open files.
finding judge_descriptor_limit(std::string subject, std::uint64_t limit, const char* remedy);

/// If `error` refuses a run for one of its limits, turns that limit off and returns true.
bool drop_refused_limit(request& req, std::string_view error);

/// Makes the finding of the limit for which a run was refused with `error` a failure, if it is none yet.
void report_refused_limit(std::vector<finding>& findings, const std::string& error);

/// Returns the report for an engine that has answered with `info`. `trial_error` and `trial` are the outcome of running
/// `probe_script` with `settings`.
std::vector<finding> diagnose(const options& runner_options, const request::settings& settings, const engine_info& info,
                              error_code trial_error, const result& trial);

} // namespace cofferdam::cli
