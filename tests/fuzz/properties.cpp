// The fuzzers' targets on a few thousand mutations of their seeds, the same ones each time.

#include "fuzz/targets.hpp"
#include "testing/shell.hpp"

#include <random>

namespace {

std::string mutated(const std::vector<std::string>& seeds, std::mt19937& random) {
    const auto below = [&](std::size_t limit) { return random() % limit; };
    auto text = seeds[below(seeds.size())];
    for (auto edits = 1 + below(4); edits > 0; --edits) {
        const auto& other = seeds[below(seeds.size())];
        const auto at = below(text.size() + 1);
        const auto kind = below(8);
        if (kind < 3) {
            text.replace(at, 1, 1, kind == 0 ? static_cast<char>(random()) : other[below(other.size())]);
        } else if (kind < 5) {
            text.erase(at, 1 + below(8));
        } else if (kind < 7) {
            const auto from = below(other.size());
            text.insert(at, other, from, 1 + below(40));
        } else {
            text.resize(at);
        }
    }
    return text;
}

bool accepts(const fuzz::target& fuzz_target, const std::string& input) {
    INFO(fuzz_target.name, " on the bytes ", cofferdam::to_hex(input));
    try {
        return fuzz_target.check(input);
    } catch (const fuzz::violation& broken) {
        FAIL(std::string{broken.where.file_name()}, ":", broken.where.line());
        return false;
    }
}

} // namespace

TEST_CASE("what the fuzzers have found stays mended") {
    CHECK_FALSE(accepts(fuzz::proxy(), "HTTP/1.0 020 OK\r\n\r\n"));
}

TEST_CASE("each parser keeps its properties on mutated input, of which it accepts some and refuses some") {
    constexpr int rounds = 2000;
    for (const auto& fuzz_target : fuzz::all_targets()) {
        INFO(fuzz_target.name);
        for (const auto& seed : fuzz_target.seeds) {
            CHECK_MESSAGE(accepts(fuzz_target, seed), seed);
        }
        std::mt19937 random{1};
        int accepted = 0;
        for (int round = 0; round < rounds; ++round) {
            accepted += accepts(fuzz_target, mutated(fuzz_target.seeds, random)) ? 1 : 0;
        }
        CHECK(accepted > 0);
        CHECK(accepted < rounds);
    }
}
