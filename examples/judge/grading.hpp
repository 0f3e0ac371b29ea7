#pragma once

// Compiles a submission once, and runs its test cases side by side.

#include <cofferdam/runner.hpp>

#include <boost/asio/awaitable.hpp>

namespace judge {

struct test_case {
    std::string input;
    std::string expected_output;
};

enum class language { c, python };

struct submission {
    std::string tenant;
    judge::language language = language::c;
    std::string source;
    std::vector<test_case> cases;
    std::chrono::milliseconds cpu_time{1000};
    std::uint64_t memory = 64UL << 20U;
};

struct case_report {
    std::string_view verdict;
    std::chrono::microseconds cpu{};
    std::uint64_t peak_memory_bytes = 0;
};

struct grade_report {
    std::string compiler_output;
    std::vector<case_report> cases;
};

/// Returns options under which no tenant can take all the runner's places.
cofferdam::options runner_options();

/// Throws `cofferdam::operation_error` if a run fails for a reason that is not the submission's, or is cancelled.
boost::asio::awaitable<grade_report> grade(cofferdam::runner& runner, std::string image, submission entry);

} // namespace judge
