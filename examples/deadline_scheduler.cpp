// Implements a custom scheduler that admits the run with the earliest deadline first.

#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

#include <iostream>
#include <map>

namespace {

class earliest_deadline_first final : public cofferdam::scheduler {
public:
    void enqueue(const cofferdam::ticket& run) noexcept override { queue_.emplace(key_of(run), &run); }
    const cofferdam::ticket* next() noexcept override { return queue_.empty() ? nullptr : queue_.begin()->second; }
    void dequeue(const cofferdam::ticket& run, bool /*admitted*/) noexcept override { queue_.erase(key_of(run)); }

private:
    using sort_key = std::pair<std::chrono::steady_clock::time_point, std::uint64_t>;
    static sort_key key_of(const cofferdam::ticket& run) { return {run.deadline, run.id}; }

    std::map<sort_key, const cofferdam::ticket*> queue_;
};

} // namespace

int main() {
    boost::asio::io_context context;
    cofferdam::options options;
    options.admission.max_running = 1;
    options.admission.scheduler = std::make_shared<earliest_deadline_first>();
    cofferdam::runner runner{context.get_executor(), cofferdam::policy::allow_all(), options};

    // The first run starts at once, since the runner is idle. The others start in order of deadline, so the output is
    // 50 10 20 30.
    for (const int minutes : {50, 30, 10, 20}) {
        runner.async_run(cofferdam::request::argv({"printf", "%s ", std::to_string(minutes)})
                             .queue_timeout(std::chrono::minutes{minutes})
                             .isolation(cofferdam::isolation::clean),
                         [](cofferdam::error_code error, const cofferdam::result& result) {
                             std::cout << (error ? result.error : result.out.data);
                         });
    }
    runner.async_shutdown(cofferdam::shutdown_mode::drain, [](cofferdam::error_code) { std::cout << '\n'; });
    context.run();
}
