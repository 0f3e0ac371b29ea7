// Warm Python gives the result of `python3`.

#include "testing/rig.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

using namespace testing;

namespace {

/// Returns the programs in the files of the folder `programs`, where a line of dashes parts them.
std::vector<std::string> read_programs() {
    std::vector<std::string> programs;
    for (const auto& entry : std::filesystem::directory_iterator{SOURCE_FOLDER "/tests/python/programs"}) {
        programs.emplace_back();
        std::ifstream file{entry.path()};
        for (std::string line; std::getline(file, line);) {
            line == "----" ? programs.emplace_back() : programs.back().append(line + '\n');
        }
    }
    return programs;
}

std::string describe(const outcome_ptr& done) {
    return std::string{to_string(done->status)} + ' ' + std::to_string(done->exit_code.value_or(-1)) + ' ' +
           done->error + "\nstdout of " + std::to_string(done->out.total_bytes) + ": " + done->out.data +
           "\nstderr: " + done->err.data;
}

using request_maker = request (*)(const std::string& source);

request as_source(const std::string& source) {
    return request::python(source);
}

/// Runs every program warm and cold, with `ending` after it. A `step` leaves some out.
void compare_all(const std::string& ending, const std::vector<std::string>& preload, const std::string& input,
                 request_maker make = as_source, std::size_t step = 1) {
    rig fixture;
    const auto run = [&](const std::string& source, bool warm) {
        auto req = for_new_tenant(make(source));
        req = warm ? req : req.with_argv(req.values().argv);
        req.input(input).output_limit(20'000).cwd(input.empty() ? "" : "/tmp").env("OWN", "a=b");
        for (const auto& name : preload) {
            req.preload(name);
        }
        return fixture.run(std::move(req));
    };
    // Containers differ in their names, and processes in their addresses.
    const auto normalised = [](const outcome_ptr& done) {
        auto text = describe(done);
        for (const auto& [start, length] : {std::pair{" at 0x", 18UL}, {"'HOSTNAME', '", 25UL}}) {
            for (auto position = text.find(start); position != std::string::npos; position = text.find(start)) {
                text.erase(position, std::min(length, text.find_first_of(">)", position) - position));
            }
        }
        return text;
    };
    const auto programs = read_programs();
    REQUIRE(programs.size() > 300);
    for (std::size_t i = 0; i < programs.size(); i += step) {
        const auto& program = programs[i];
        // A warm module has one more frame below it.
        const auto is_in_program = [&](const char* word) { return contains(program, word); };
        if (make("").values().argv[1] == "-m" &&
            std::ranges::any_of(std::array{"stack", "dump_traceback", "del sys.excepthook"}, is_in_program)) {
            continue;
        }
        INFO(program, ending);
        REQUIRE(stdout_of(run("import gc; print(gc.get_freeze_count() > 1000)", true)) == "True\n");
        CHECK(normalised(run(program + ending, true)) == normalised(run(program + ending, false)));
    }
}

} // namespace

TEST_CASE("programs give the same result warm and cold") {
    compare_all("", {}, "");
}

TEST_CASE("so do those that end with an exception, with preloaded modules and input") {
    compare_all("raise LookupError('the end')", {"typing", "re", "collections", "math", "json"}, "one\ntwo\n");
}

TEST_CASE("so do those that end with SystemExit, with modules that keep threads' and processes' state") {
    compare_all("raise SystemExit(3)", {"threading", "multiprocessing", "logging", "random", "asyncio", "json"}, "é");
}

TEST_CASE("so do files") {
    compare_all(
        "", {}, "", [](const auto& source) { return request::python_file("main.py").file("main.py", source); }, 2);
}

TEST_CASE("so do modules") {
    compare_all(
        "", {}, "", [](const auto& source) { return request::python_module("main").file("main.py", source); }, 5);
}
