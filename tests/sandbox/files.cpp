#include "testing/sandbox_rig.hpp"
#include "testing/trees.hpp"

#include <algorithm>

using namespace testing;
using sys = boost::system::errc::errc_t;

namespace {

struct fixture : sandbox_rig {
    explicit fixture(options settings = test_options())
        : sandbox_rig(fresh("").scratch_size(256UL << 20U), {}, std::move(settings)) {}

    template <class Deferred>
    operation_result<file_report> done(Deferred operation) {
        return get<file_report>(std::move(operation));
    }

    template <class Deferred>
    void fails(Deferred operation, sys expected, const std::string& path) {
        const auto report = done(std::move(operation));
        CHECK_MESSAGE(report.code == expected, report.error);
        CHECK_HAS(report.error, path);
    }
};

std::string noise(std::size_t size) {
    std::mt19937 random{5};
    std::string block(65'521, '\0');
    std::ranges::generate(block, [&] { return static_cast<char>(random()); });
    std::string bytes;
    while (bytes.size() < size) {
        bytes += block + std::to_string(bytes.size());
    }
    return bytes.substr(0, size);
}

} // namespace

TEST_CASE_FIXTURE(fixture, "empty, binary and 50 MiB files, and 50 MiB of stdin, go through unchanged") {
    const folder host;
    for (const std::size_t size : {0UL, 1000UL, 50UL << 20U}) {
        const auto bytes = noise(size);
        host.write("f", bytes);
        const auto sum = output_of("md5sum <" + host / "f");
        CHECK(done(test_sandbox.async_write_file("new/folders/f", bytes)).error == "");
        CHECK(sandbox_stdout("md5sum <new/folders/f") == sum);
        CHECK((done(test_sandbox.async_read_file("new/folders/f")).data == bytes));
        CHECK(stdout_of(run_in_sandbox(fresh("md5sum").input(bytes))) == sum);
        CHECK(stdout_of(run_in_sandbox(fresh("md5sum").input(bytes).shell("main"))) == sum);
        CHECK(done(test_sandbox.async_copy_in(host / "f", "copied")).error == "");
        CHECK(done(test_sandbox.async_copy_out("copied", host / "back")).error == "");
        CHECK((host.read("back/f") == bytes));
    }
}

TEST_CASE("ranges, and the limit on what is read") {
    auto settings = test_options();
    settings.max_read_bytes = 5;
    fixture test_rig{settings};
    test_rig.sandbox_stdout("printf 0123456789 >f");
    const auto part = test_rig.done(test_rig.test_sandbox.async_read_file("f", 2, 3));
    CHECK(part.data == "234");
    CHECK(part.info.size == 10);
    CHECK(test_rig.done(test_rig.test_sandbox.async_read_file("f", 7, UINT64_MAX)).data == "789");
    CHECK_FALSE(test_rig.done(test_rig.test_sandbox.async_read_file("f", UINT64_MAX, 1)).code);
    test_rig.fails(test_rig.test_sandbox.async_read_file("f"), sys::file_too_large, "'f': over the limit of 5 bytes");
    test_rig.fails(test_rig.test_sandbox.async_read_file("/proc/cpuinfo"), sys::file_too_large, "/proc/cpuinfo");
}

TEST_CASE_FIXTURE(fixture, "errors name the path, and tell missing, forbidden and folder apart") {
    sandbox_stdout("mkdir d; touch d/f secret; chmod 0 secret; mkfifo pipe");
    fails(test_sandbox.async_read_file("gone"), sys::no_such_file_or_directory, "'gone'");
    fails(test_sandbox.async_read_file("secret"), sys::permission_denied, "'secret'");
    fails(test_sandbox.async_read_file("/proc/1/environ"), sys::permission_denied, "/proc/1/environ");
    fails(test_sandbox.async_read_file("d"), sys::is_a_directory, "'d'");
    fails(test_sandbox.async_read_file("pipe"), sys::invalid_argument, "not a regular file");
    fails(test_sandbox.async_write_file("/etc/new", "x"), sys::permission_denied, "'/etc/new'");
    fails(test_sandbox.async_write_file("secret", "x"), sys::permission_denied, "'secret'");
    fails(test_sandbox.async_write_file("d", "x"), sys::is_a_directory, "'d'");
    fails(test_sandbox.async_write_file("d/f/g", "x"), sys::not_a_directory, "'d/f/g'");
    fails(test_sandbox.async_stat("gone"), sys::no_such_file_or_directory, "'gone'");
    fails(test_sandbox.async_list("d/f"), sys::not_a_directory, "'d/f'");
    fails(test_sandbox.async_remove("d"), sys::directory_not_empty, "'d'");
    fails(test_sandbox.async_copy_in("/no/such", "x"), sys::no_such_file_or_directory, "on the host, '/no/such'");
    const folder host;
    fails(test_sandbox.async_copy_out("gone", host.path()), sys::no_such_file_or_directory, "'gone'");
    CHECK(done(test_sandbox.async_read_file(std::string{"a\0b", 3})).code == errc::invalid_request);
}

TEST_CASE("a write is whole or nothing, and keeps a mode and a link") {
    sandbox_rig test_rig{fresh("").scratch_size(1UL << 20U)};
    test_rig.sandbox_stdout("echo old >f; chmod 750 f; ln -s f l");
    CHECK(test_rig.get<file_report>(test_rig.test_sandbox.async_write_file("l", noise(2UL << 20U))).code ==
          sys::no_space_on_device);
    CHECK(test_rig.sandbox_stdout("cat f; ls -A") == "old\nf\nl\n");
    test_rig.get<file_report>(test_rig.test_sandbox.async_write_file("l", "new"));
    CHECK(test_rig.sandbox_stdout("stat -c '%a %u' f; readlink l; cat f") == "750 1000\nf\nnew");
    test_rig.sandbox_stdout("rm f");
    test_rig.get<file_report>(test_rig.test_sandbox.async_write_file("l", "again"));
    CHECK(test_rig.sandbox_stdout("cat f") == "again");
}

TEST_CASE_FIXTURE(fixture, "list, stat and remove") {
    sandbox_stdout("mkdir -p d/e kept; touch kept/x; printf abc >d/$'\\n\\xff'; ln -s ../kept d/l; chmod 0 d/e");
    const auto entries = done(test_sandbox.async_list("d")).entries;
    REQUIRE(entries.size() == 3);
    CHECK(entries[0].name == "\n\xff");
    CHECK(entries[0].size == 3);
    CHECK(std::chrono::abs(entries[0].modified - std::chrono::system_clock::now()) < 1h);
    CHECK(entries[1].type == file_info::kind::folder);
    CHECK(entries[1].permissions == std::filesystem::perms::none);
    CHECK(done(test_sandbox.async_stat("d/l")).info.target == "../kept");
    CHECK(done(test_sandbox.async_remove("d", removal::recursive)).error == "");
    CHECK(sandbox_stdout("find . -mindepth 1") == "./kept\n./kept/x\n");
}

TEST_CASE_FIXTURE(fixture, "a random tree goes in and comes out the same, and nothing outside is touched") {
    const folder host;
    const folder outside;
    outside.write("canary", "secret");
    access_watcher wire{outside.path()};
    std::mt19937 random{3};
    std::filesystem::create_directory(host / "in");
    for (int round = 0; round < 60; ++round) {
        edit_at_random(host / "in", random, outside.path());
    }
    output_of("mkfifo " + host / "in/pipe");
    CHECK_HAS(join(done(test_sandbox.async_copy_in(host / "in", "/tmp/tree")).skipped), "pipe");
    CHECK(done(test_sandbox.async_copy_out("/tmp/tree", host / "out")).error == "");
    CHECK(read_tree(host / "in").size() > 5);
    CHECK((read_tree(host / "out") == read_tree(host / "in")));
    CHECK(wire.touched() == "");
}

TEST_CASE("a copy out stops at its limit, and the sandbox goes on") {
    auto settings = test_options();
    settings.max_copy_bytes = 1000;
    fixture test_rig{settings};
    const folder host;
    test_rig.sandbox_stdout("truncate -s 900M sparse");
    test_rig.fails(test_rig.test_sandbox.async_copy_out(".", host.path()), sys::file_too_large, "sparse");
    CHECK(test_rig.sandbox_stdout("ls") == "sparse\n");
}

TEST_CASE_FIXTURE(rig, "a one-off run brings files in and collects files out") {
    const folder host;
    host.write("tool", "tr a-z A-Z");
    for (const auto mode : {isolation::fresh, isolation::reuse}) {
        const auto done = run(fresh("mkdir /tmp/o; bin/tool <in/a | tee /tmp/o/b >b; sleep 60")
                                  .isolation(mode)
                                  .timeout(1s)
                                  .copy_in(host / "tool", "bin")
                                  .file("in/a", "text")
                                  .collect("b")
                                  .collect("absent")
                                  .copy_out("/tmp/o", host / "o"));
        CHECK(done->status == status::timed_out);
        CHECK((done->files == std::map<std::string, std::string>{{"b", "TEXT"}}));
        CHECK_HAS(done->warning, "'absent': No such file");
        CHECK(host.read("o/b") == "TEXT");
        std::filesystem::remove_all(host / "o");
    }
    CHECK(run_stdout(reused("ls -A . /tmp")) == ".:\n\n/tmp:\n");
    const auto not_started = run(reused("echo ran").file("/tmp/a", "x").file("/usr/x", "x"));
    CHECK(not_started->code == sys::permission_denied);
    CHECK_FALSE(not_started->sandboxed);
    CHECK(run_stdout(reused("ls -A /tmp")) == "");
}
