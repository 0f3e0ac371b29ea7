// Measures how much compile time the core header adds to a user's build.

#include "harness.hpp"

#include <cstdlib>

namespace bench {

void measure_header(report& results, std::size_t rounds) {
    const auto compile = [&](const std::string& header) {
        auto& samples = results.row("Compiling one include", '`' + header + '`');
        const auto command = "echo '#include " + header + "' | " COMPILE_COMMAND " -std=c++20 -c -x c++ - -o /dev/null";
        const auto run_compiler = [&] {
            // NOLINTNEXTLINE(bugprone-command-processor): the command is the build's own.
            if (std::system(command.c_str()) != 0) {
                throw std::runtime_error{"cannot compile " + header};
            }
        };
        repeat_blocking(samples, run_compiler, 1);
        return samples.p50();
    };
    double ratio = 0;
    for (std::size_t round = 0; round < rounds; ++round) {
        const auto asio_ms = compile("<boost/asio.hpp>");
        ratio = compile("<cofferdam/runner.hpp>") / asio_ms;
    }
    results.expect_at_most("compiling the core header / Asio's", ratio, 1.3);
}

} // namespace bench
