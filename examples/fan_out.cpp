// Starts 1,000 runs at once on one thread. The runner queues them, and passes them through 8 reused containers.

#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

#include <iostream>

int main() {
    constexpr int count = 1000;
    boost::asio::io_context context;
    cofferdam::options options;
    options.admission.max_running = 8;
    cofferdam::runner runner{context.get_executor(), cofferdam::policy::allow_all(), options};

    int correct = 0;
    for (int n = 0; n < count; ++n) {
        // Pass values as variables or arguments; never splice them into the script.
        auto square = cofferdam::request::script("echo $((N * N))")
                          .env("N", std::to_string(n))
                          .isolation(cofferdam::isolation::clean);
        runner.async_run(std::move(square),
                         [&correct, n](cofferdam::error_code error, const cofferdam::result& result) {
                             if (error) {
                                 std::cerr << result.error << '\n';
                             }
                             correct += result.out.data == std::to_string(n * n) + '\n' ? 1 : 0;
                         });
    }
    runner.async_shutdown(cofferdam::shutdown_mode::drain, [](cofferdam::error_code) {});
    context.run();

    std::cout << correct << " of " << count << " correct, in " << runner.stats().containers_started << " containers\n";
    return correct == count ? 0 : 1;
}
