// What the core header costs a user's build.

#include "harness.hpp"

#include <cstdlib>

namespace bench {

void measure_header(report& all, std::size_t rounds) {
    const auto compile = [&](const std::string& header) {
        auto& row = all.of("Compiling one include", '`' + header + '`');
        const auto command = "echo '#include " + header + "' | " COMPILE_COMMAND " -std=c++20 -c -x c++ - -o /dev/null";
        const auto once = [&] {
            // NOLINTNEXTLINE(bugprone-command-processor): the command is the build's own.
            if (std::system(command.c_str()) != 0) {
                throw std::runtime_error{"cannot compile " + header};
            }
        };
        repeat_blocking(row, once, 1);
        return row.p50();
    };
    double ratio = 0;
    for (std::size_t round = 0; round < rounds; ++round) {
        const auto asio = compile("<boost/asio.hpp>");
        ratio = compile("<cofferdam/runner.hpp>") / asio;
    }
    all.at_most("compiling the core header / Asio's", ratio, 1.3);
}

} // namespace bench
