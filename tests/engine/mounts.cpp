#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

/// A folder that any user can read and write on the host, with a file "case" in it.
struct test_data : folder {
    explicit test_data(const std::string& content) : folder("cofferdam-test, \"data\" ") {
        std::filesystem::permissions(path(), std::filesystem::perms::all);
        std::filesystem::permissions(write("case", content), std::filesystem::perms::all);
    }
};

} // namespace

TEST_CASE_FIXTURE(rig, "mounts are read-only in every mode, even for root") {
    const test_data first{"1"};
    const test_data second{"2"};
    for (auto model : {fresh(""), reused(""), cleaned(""), fresh("").user("root").writable_root()}) {
        model.mount(first.path(), "/data/first").mount(second.path(), "/srv/second");
        const auto done = run(model.with_script(
            "cat /data/first/case /srv/second/case; echo x >/data/first/case; touch /srv/second/new"));
        CHECK(done->out.data == "12");
        CHECK_HAS(done->err.data, "case: Read-only file system");
        CHECK_HAS(done->err.data, "new': Read-only file system");
    }
    CHECK(first.read("case") == "1");
}

TEST_CASE_FIXTURE(rig, "under clean, tenants share a container only if they have the same mounts") {
    const test_data first{"1"};
    const test_data second{"2"};
    const auto reading = [&](const folder& data) {
        return run_stdout(cleaned("cat /data/case; hostname").mount(data.path(), "/data"));
    };
    const auto seen = reading(first);
    CHECK(seen.starts_with('1'));
    CHECK(reading(first) == seen);
    CHECK(reading(second).starts_with('2'));
    CHECK(run(cleaned("test -e /data"))->exit_code == 1);
}

TEST_CASE("a sandbox's commands have its mounts, and no others") {
    const test_data data{"1"};
    sandbox_rig host{fresh("").mount(data.path(), "/data")};
    CHECK(host.sandbox_stdout("cat /data/case") == "1");
    CHECK_HAS(host.run_in_sandbox(fresh("true").mount(data.path(), "/other"))->error, "mounts");
}

TEST_CASE("a mount that cannot be made, or that holds the audit log, is refused with the cause") {
    const test_data data{"1"};
    const folder logs;
    auto settings = test_options();
    settings.policy.audit_log = logs / "audit";
    rig host{settings};
    const auto error_of = [&](const std::string& source, const std::string& path) {
        const auto done = host.run(fresh("true").mount(data.path(), "/data").mount(source, path));
        CHECK(done->code == errc::invalid_request);
        return done->error;
    };
    CHECK_HAS(error_of(data / "missing", "/x"), "No such file");
    CHECK_HAS(error_of(data / "case", "/x"), "not a directory");
    CHECK_HAS(error_of("/", "/x"), "root directory");
    CHECK_HAS(error_of(logs.path(), "/x"), "the audit log");
    CHECK_HAS(error_of(data.path(), "x"), "absolute");
    CHECK_HAS(error_of(data.path(), "/proc/x"), "would hide");
    for (const char* path : {"/data/x", "/tmp/x", "/home/agent/workspace/x", "/var"}) {
        CHECK_HAS(error_of(data.path(), path), "overlaps");
    }
    CHECK(host.runner.stats().containers_started == 0);
}

TEST_CASE("a writable file system below a mount is never exposed") {
    // A newer engine makes it read-only too, and an older one cannot.
    const auto done =
        shell(R"(mkdir -p data/inner; mount -t tmpfs none data/inner || exit; trap 'umount data/inner' EXIT
        cofferdam run --engine $ENGINE --mount data:/data -c 'touch /data/inner/new' 2>&1 | grep -ci 'read-only'; ls data/inner)");
    CHECK(done.out == "1\n");
}

TEST_CASE("only a trusted line adds a mount, and the audit log has its real path") {
    const auto done = shell(R"(mkdir -m 755 data; echo 1 >data/case; ln -s data link; read -r line
        for trust in '' --trust-requests; do
            cofferdam batch --engine $ENGINE --audit-log audit $trust <<<"$line" | jq -r '.error // .stdout'
        done
        jq -r '.mounts[0] // empty | sub(".*/"; "")' audit)",
                            R"({"script": "cat /data/case", "mounts": {"/data": "link"}})"
                            "\n");
    CHECK_HAS(done.out, "needs --trust-requests\n1\n\ndata\n");
}
