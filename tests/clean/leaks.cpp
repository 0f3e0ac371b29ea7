// Under clean isolation, nothing of one run reaches the next.

#include "clean/run_pairs.hpp"

#include <algorithm>
#include <random>

using namespace testing;

TEST_CASE_FIXTURE(rig, "each thing that a command can leave is denied, restored or verified") {
    for (const auto& pair : run_pairs()) {
        INFO(pair.name);
        CHECK(find_leak(*this, pair) == "");
    }
}

TEST_CASE_FIXTURE(rig, "random mixes of those things leave nothing, however their run ends") {
    // Those that are verified cost a container each, and those with other settings have other containers.
    std::vector<const run_pair*> pairs;
    std::string look_at_all = "echo $HOSTNAME";
    for (const auto& pair : run_pairs()) {
        const auto settings = pair_request(pair, "").values();
        if (pair.expected == run_pair::defence::restored && settings.script && !settings.workspace &&
            !settings.network.any()) {
            pairs.push_back(&pair);
            look_at_all += '\n' + pair.look;
        }
    }
    const auto look = [&] { return run_stdout(pair_request(*pairs[0], look_at_all)); };
    const auto before = look();
    constexpr std::array endings{"exit 3", "kill -9 -1 $$", "sleep 99", "chmod 0 ${owned[@]}", "yes", "kill -STOP $$"};
    for (unsigned seed = 0; seed < 36; ++seed) {
        std::mt19937 random{seed};
        std::ranges::shuffle(pairs, random);
        std::string script;
        for (const auto* pair : std::span{pairs}.first(1 + (random() % pairs.size()))) {
            script += "{ " + pair->plant + "\n} " + (random() % 3 == 0 ? "&\n" : "\n");
        }
        script += endings.at(seed % endings.size());
        INFO("seed ", seed, ": ", script);
        CHECK_FALSE(
            run(pair_request(*pairs[0], script).timeout(std::chrono::milliseconds{20 + (random() % 300)}))->code);
        settle();
        CHECK(look() == before);
    }
}
