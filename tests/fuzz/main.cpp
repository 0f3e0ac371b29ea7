// COFFERDAM_FUZZ_TARGET=NAME cofferdam_fuzz [LIBFUZZER_OPTION...] CORPUS
// With COFFERDAM_FUZZ_SEEDS=FOLDER in its place, it writes each target's seeds to a folder below that one.

#include "fuzz/targets.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace {

bool (*check)(std::string_view) = nullptr;

void write_seeds(const std::filesystem::path& corpus) {
    for (const auto& fuzz_target : fuzz::all_targets()) {
        std::filesystem::create_directories(corpus / fuzz_target.name);
        for (std::size_t i = 0; i < fuzz_target.seeds.size(); ++i) {
            std::ofstream{corpus / fuzz_target.name / ("seed-" + std::to_string(i))} << fuzz_target.seeds[i];
        }
    }
}

} // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    if (const char* corpus = std::getenv("COFFERDAM_FUZZ_SEEDS")) {
        write_seeds(corpus);
        std::exit(0);
    }
    const char* name = std::getenv("COFFERDAM_FUZZ_TARGET");
    const auto targets = fuzz::all_targets();
    const auto found = std::ranges::find(targets, name != nullptr ? name : "", &fuzz::target::name);
    if (found == targets.end()) {
        std::cerr << "COFFERDAM_FUZZ_TARGET must name a target of tests/fuzz/targets.hpp\n";
        std::exit(2);
    }
    check = found->check;
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    try {
        check({reinterpret_cast<const char*>(data), size});
    } catch (const fuzz::violation& broken) {
        std::cerr << broken.where.file_name() << ':' << broken.where.line() << ": this property does not hold\n";
        std::abort();
    }
    return 0;
}
