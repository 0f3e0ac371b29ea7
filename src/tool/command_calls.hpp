#pragma once

// What `bash_execute` and `python_execute` have in common.

#include "tool/tool_backend.hpp"

namespace cofferdam::tools {

/// The timeouts that a call may have.
struct timeout_range {
    /// Throws `std::invalid_argument` if the template's timeout is above the longest.
    explicit timeout_range(const tool_backend& backend);

    [[nodiscard]] std::chrono::milliseconds choose(std::optional<double> requested) const;
    /// Returns the schema of `timeout_ms`. `effect` says what happens then.
    [[nodiscard]] boost::json::object schema(std::string_view effect) const;

    std::chrono::milliseconds standard;
    std::chrono::milliseconds least;
    std::chrono::milliseconds most;
    std::chrono::milliseconds offered;
};

/// Returns the answer for a run of `req`. It has `own_fields` after the output, which takes at most `budget` bytes.
answer answer_for_run(const tool_backend& backend, result outcome, const request::settings& asked, std::size_t budget,
                      const boost::json::object& own_fields = {});
/// Returns the JSON Schema of such an answer.
boost::json::object run_answer_schema(const boost::json::object& own_properties = {});

/// These two return sentences for a tool's description: what it can reach, and which files last if no sandbox does.
std::string describe_network(const request::networking& network);
std::string describe_lasting_files(const request::settings& template_request);

boost::json::object run_annotations(const tool_backend& backend, std::string_view title);

} // namespace cofferdam::tools
