#pragma once

#include <cofferdam/request.hpp>

namespace cofferdam::service {

/// How /run_code runs the source of one language.
struct language {
    std::string file; ///< Where the source is written.
    /// The files that it collects are written again for each run.
    std::optional<request> compile;
    request run;
    /// Succeeds if the image has the language. Without it, a missing interpreter would look like code that fails.
    request check;
};

using language_table = std::map<std::string, language>;

/// Returns the built-in languages, with those of the JSON text `more` on top. Throws `std::invalid_argument`.
language_table parse_languages(std::string_view more = "{}");

} // namespace cofferdam::service
