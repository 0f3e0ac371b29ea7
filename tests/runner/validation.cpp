#include "testing/rig.hpp"

#include <cmath>

using namespace testing;
using namespace std::string_literals;

TEST_CASE("a bad request names its cause, and starts nothing") {
    auto settings = test_options();
    settings.max_input_bytes = 10;
    rig test_rig{settings};
    const folder work;
    std::filesystem::create_directory_symlink("/", work / "to-root");
    const auto ok = fresh("true");
    const std::vector<std::pair<request, std::string>> cases{
        {request::argv({}), "argv is empty"},
        {request::argv({""}), "argv is empty"},
        {request::argv({"echo", "a\0b"s}), "argv[1] contains a NUL"},
        {request::argv({"echo", std::string(128UL << 10U, 'x')}), "argv[1] is 131072 bytes"},
        {request::argv(std::vector<std::string>(30, std::string(100'000, 'x'))), "argv with env"},
        {fresh("a\0b"s), "script contains a NUL"},
        {fresh(std::string((16UL << 20U) + 1, ' ')), "over the limit of 16777216"},
        {request{ok}.input("12345678901"), "stdin is 11 bytes"},
        {request{ok}.env("A=B", "c"), "'A=B'"},
        {request{ok}.env("", "c"), "env name"},
        {request{ok}.env("A", "\0"s), "env 'A'"},
        {request{ok}.timeout(0ms), "timeout"},
        {request{ok}.timeout(24h + 1ms), "timeout"},
        {request{ok}.timeout(std::chrono::milliseconds::max()), "timeout"},
        {request{ok}.termination_grace(-1ms), "termination_grace"},
        {request{ok}.image("--privileged"), "'--privileged'"},
        {request{ok}.image("a b\n"), "'a b\\n'"},
        {request{ok}.memory(0), "memory"},
        {request{ok}.cpus(0), "cpus"},
        {request{ok}.cpus(std::nan("")), "cpus"},
        {request{ok}.pids(0), "pids"},
        {request{ok}.scratch_size(0), "scratch"},
        {request{ok}.workspace(work / "absent"), work / "absent"},
        {request{ok}.workspace(""), "workspace ''"},
        {request{ok}.workspace(work.write("file", "")), "not a directory"},
        {request{ok}.workspace("/"), "root directory"},
        {request{ok}.workspace(work / "to-root"), "root directory"},
        {request{ok}.workspace_mount("relative"), "absolute"},
        {request{ok}.workspace_mount("/a:rw,suid"), "absolute"},
        {request{ok}.workspace_mount("/a/../proc"), "absolute"},
        {request{ok}.workspace_mount("/.cofferdam"), "would hide"},
        {request{ok}.workspace_mount("/home"), "would hide"},
    };
    for (const auto& [req, cause] : cases) {
        const auto done = test_rig.run(req);
        CHECK(done->code == errc::invalid_request);
        CHECK(done->status == status::error);
        CHECK_HAS(done->error, cause);
    }
    CHECK(test_rig.runner.stats().containers.total() + test_rig.runner.stats().containers_started == 0);
}

TEST_CASE("impossible options are refused") {
    asio::io_context context;
    options settings;
    settings.admission.max_running = 0;
    CHECK_THROWS_WITH(runner(context.get_executor(), policy::allow_all(), settings), doctest::Contains("max_running"));
}
