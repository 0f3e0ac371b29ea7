#include "runner/warm_python.hpp"

#include <algorithm>
#include <array>

namespace cofferdam::detail {
namespace {

/// What short programs and their tests import most. None of these loads a module written in C that keeps a reference
/// to another module, as `decimal` and `pickle` do, since such a module cannot be imported anew.
constexpr auto usual_modules = std::to_array<std::string_view>(
    {"array", "bisect", "collections.abc", "copy", "dataclasses", "datetime", "functools", "heapq", "json", "locale",
     "math", "random", "re", "runpy", "shutil", "string", "typing", "unittest"});

/// pytest, and the plugins of its own that it imports as it starts.
constexpr auto pytest_modules = std::to_array<std::string_view>(
    {"pytest", "_pytest.faulthandler", "_pytest.helpconfig", "_pytest.junitxml", "_pytest.pastebin",
     "_pytest.setuponly", "_pytest.setupplan", "_pytest.skipping", "_pytest.stepwise", "_pytest.threadexception",
     "_pytest.unittest", "_pytest.unraisableexception", "_pytest.warnings"});

/// The usual modules take some memory, which counts towards the limit.
constexpr std::uint64_t least_memory_for_usual_modules = 128UL << 20U;

constexpr std::size_t max_template_variants = 8;
constexpr std::chrono::minutes template_variant_lifetime{10};

bool has_python_option(const request::command& command, std::string_view option) {
    return command.warm_python && command.argv.size() > 2 && command.argv[1] == option;
}

} // namespace

const std::string* python_source_of(const request::command& command) {
    return has_python_option(command, "-c") ? &command.argv[2] : nullptr;
}

// No stack can outgrow the memory, so a hard limit of that size would only fail the programs that ask for more.
protocol::stack_limit stack_limit_of(const request::settings& settings) {
    const auto bytes = settings.stack_size.value_or(0);
    return {bytes, bytes != 0 && bytes < settings.memory.value_or(UINT64_MAX)};
}

protocol::python_setup make_python_setup(const request::command& command, const request::settings& settings) {
    protocol::python_setup setup;
    setup.preload = settings.preload;
    setup.stack = stack_limit_of(settings);
    if (const auto seed = settings.env.find("PYTHONHASHSEED"); seed != settings.env.end()) {
        setup.env.push_back(seed->first + '=' + seed->second);
    }
    if (settings.memory.value_or(UINT64_MAX) >= least_memory_for_usual_modules) {
        setup.held_back.assign(usual_modules.begin(), usual_modules.end());
        if (has_python_option(command, "-m") && command.argv[2] == "pytest" &&
            std::ranges::count(setup.preload, "pytest") == 0) {
            setup.held_back.insert(setup.held_back.end(), pytest_modules.begin(), pytest_modules.end());
        }
    }
    return setup;
}

protocol::python_setup template_variants::admit(protocol::python_setup wanted) {
    if (wanted.env.empty() && wanted.stack.bytes == 0) {
        return wanted;
    }
    const auto now = clock::now();
    std::erase_if(last_used_, [&](const auto& entry) { return now - entry.second > template_variant_lifetime; });
    if (std::pair variant{wanted.env, wanted.stack};
        last_used_.contains(variant) || last_used_.size() < max_template_variants) {
        last_used_[std::move(variant)] = now;
    } else {
        wanted.env.clear();
        wanted.stack = {};
    }
    return wanted;
}

} // namespace cofferdam::detail
