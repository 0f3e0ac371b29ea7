#include "memory/memory_engine.hpp"

#include "memory/memory_guest.hpp"

#include <algorithm>

namespace testing {

awaitable<fault> memory_engine::perform(step which) const {
    co_await sleep_for(choose_delay(which));
    co_return choose_fault(which);
}

bool memory_engine::is_running(const std::string& text) const {
    return std::ranges::any_of(containers, [&](const auto& entry) { return entry.second->is_running(text); });
}

void memory_engine::kill_all() {
    for (const auto& [name, guest] : containers) {
        guest->die();
    }
}

awaitable<engine_info> memory_engine::probe() {
    const auto outcome = co_await perform(step::probe);
    if (outcome == fault::hang) {
        co_await sleep_for(config_.probe_timeout);
    }
    if (outcome != fault::none) {
        try {
            std::rethrow_exception(probe_error);
        } catch (const std::exception& thrown) {
            throw probe_failure{outcome == fault::hang ? probe_fault::slow : fault_of(thrown), thrown.what()};
        }
    }
    engine_info info;
    info.version = "memory";
    info.memory_bytes = memory_bytes;
    info.limits_memory = info.limits_swap = info.limits_cpu = info.limits_pids = true;
    co_return info;
}

awaitable<std::shared_ptr<container>> memory_engine::start(container_spec /*spec*/, clock::time_point deadline) {
    const auto outcome = co_await perform(step::start);
    if (outcome == fault::hang) {
        co_await sleep_for(deadline - clock::now());
    }
    if (outcome != fault::none) {
        throw std::runtime_error{"the engine refused the container"};
    }
    const auto name = 'c' + std::to_string(++last_container_);
    history.push_back(name + " start");
    co_return containers[name] = std::make_shared<memory_guest>(*this, name);
}

awaitable<std::string> memory_engine::change_memory_limit(std::string name, std::uint64_t memory) {
    const auto outcome = co_await perform(step::change_memory_limit);
    if (outcome != fault::none) {
        co_return "the engine refused the limits";
    }
    history.push_back(name + " limits " + std::to_string(memory));
    co_return "";
}

awaitable<void> memory_engine::kill(std::string name) {
    const auto outcome = co_await perform(step::kill);
    if (outcome == fault::hang) {
        co_await sleep_for(config_.stop_timeout);
    } else if (outcome == fault::none && containers.contains(name)) {
        history.push_back(name + " kill");
        containers[name]->die();
    }
}

awaitable<container_exit> memory_engine::remove(std::string name) {
    const auto outcome = co_await perform(step::remove);
    if (outcome == fault::hang) {
        co_await sleep_for(config_.stop_timeout);
    }
    if (outcome != fault::none) {
        co_return container_exit{false, "the engine did not remove the container"};
    }
    if (const auto entry = containers.extract(name)) {
        history.push_back(name + " remove");
        entry.mapped()->die();
    }
    co_return container_exit{true, {}};
}

} // namespace testing
