#pragma once

// An engine whose containers are objects in this process. It isolates nothing: it is for testing order, time and
// faults.
//
// Its guest speaks the real protocol. A script is a list of words, which it performs in order:
//
//   say:TEXT    writes TEXT to stdout            name        writes the container's name to stdout
//   file:PATH   makes a file that holds PATH     ls          writes the paths of all files to stdout
//   sleep:MS    waits                            exit:CODE   sets the exit code
//   burn        leaves a background process that uses one CPU

#include "engine/engine.hpp"

#include <map>

namespace testing {

using namespace cofferdam;

/// The points at which the engine or a guest can be slow, or fail.
enum class step { probe, start, hello, ping, job_start, job_end, stop, reset, kill, remove, change_memory_limit };

enum class fault {
    none,
    error,   ///< The engine refuses, or the guest dies.
    hang,    ///< The engine does not answer before its deadline, or the guest goes silent for good.
    garbage, ///< The guest sends bytes that are no frame. For the engine, this is `error`.
};

class memory_guest;

class memory_engine final : public engine, public std::enable_shared_from_this<memory_engine> {
public:
    memory_engine(executor engine_strand, options runner_options)
        : strand(std::move(engine_strand)), config_(std::move(runner_options)) {}

    const executor strand;

    // A test sets these. Each is asked at every step.
    std::function<fault(step)> choose_fault = [](step) { return fault::none; };
    std::function<std::chrono::milliseconds(step)> choose_delay = [](step) { return std::chrono::milliseconds{0}; };
    std::exception_ptr probe_error =
        std::make_exception_ptr(std::system_error{ECONNREFUSED, std::generic_category(), "the engine is down"});
    std::optional<std::chrono::milliseconds> container_age_limit;
    bool changes_limits = false;
    std::uint64_t memory_bytes = 0;

    /// What has happened, such as "c1 start", "c1 run SCRIPT", "c1 read PATH", "c1 reset" and "c1 remove".
    std::vector<std::string> history;
    /// What the host has done that the protocol forbids.
    std::vector<std::string> violations;
    /// The containers that have not been removed, by name.
    std::map<std::string, std::shared_ptr<memory_guest>> containers;

    /// Waits for the step's delay, and returns its fault.
    [[nodiscard]] awaitable<fault> perform(step which) const;
    /// Whether any container runs a script that contains `text`.
    [[nodiscard]] bool is_running(const std::string& text) const;
    /// Ends every container from outside, as `docker kill` does.
    void kill_all();

    [[nodiscard]] engine_capabilities capabilities() const override {
        return {.changes_memory_limits = changes_limits, .max_container_age = container_age_limit};
    }
    awaitable<std::string> change_memory_limit(std::string name, std::uint64_t memory) override;
    awaitable<engine_info> probe() override;
    awaitable<std::shared_ptr<container>> start(container_spec spec, clock::time_point deadline) override;
    awaitable<std::vector<std::string>> find_leftovers() override { co_return std::vector<std::string>{}; }
    awaitable<container_exit> remove(std::string name) override;
    awaitable<void> kill(std::string name);

private:
    options config_;
    int last_container_ = 0;
};

} // namespace testing
