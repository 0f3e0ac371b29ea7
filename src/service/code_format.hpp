#pragma once

// The JSON of SandboxFusion's /run_code. Nothing here does any I/O.

#include <cofferdam/result.hpp>

#include <boost/json/object.hpp>

namespace cofferdam::service {

struct code_request {
    std::string language;
    std::string code;
    std::string input;
    std::map<std::string, std::string> files;
    std::vector<std::string> fetched_files;
    std::chrono::milliseconds compile_timeout{10'000};
    std::chrono::milliseconds run_timeout{10'000};
    std::optional<std::uint64_t> memory;
};

/// Ignores unknown fields, as SandboxFusion does. Throws `std::invalid_argument`.
code_request read_code_request(const boost::json::object& fields);

struct code_response {
    const result* compiled = nullptr;
    const result* ran = nullptr;
    /// Why the results are no verdict on the code. It makes the status "SandboxError".
    std::string fault;
};

std::string code_response_to_json(const code_response& answer);

} // namespace cofferdam::service
