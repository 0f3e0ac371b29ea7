// The host is out of descriptors.

#include "posix/descriptor.hpp"
#include "testing/faults.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <fcntl.h>
#include <sys/resource.h>

using namespace testing;

namespace {

/// Takes all but `spare`.
class descriptor_shortage {
public:
    explicit descriptor_shortage(std::size_t spare) {
        REQUIRE(::getrlimit(RLIMIT_NOFILE, &before_) == 0);
        const rlimit lower{256, before_.rlim_max};
        REQUIRE(::setrlimit(RLIMIT_NOFILE, &lower) == 0);
        for (int fd = 0; (fd = ::open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;) {
            taken_.emplace_back(fd);
        }
        taken_.resize(taken_.size() - spare);
    }
    descriptor_shortage(const descriptor_shortage&) = delete;
    descriptor_shortage& operator=(const descriptor_shortage&) = delete;
    ~descriptor_shortage() { ::setrlimit(RLIMIT_NOFILE, &before_); }

private:
    rlimit before_{};
    std::vector<descriptor> taken_;
};

/// With one more to spare each time, until the run works.
void run_with_few_descriptors(recovery_rig& test_rig, const request& req) {
    for (std::size_t spare = 0;; ++spare) {
        INFO(spare, " to spare");
        REQUIRE(spare < 40);
        outcome_ptr done;
        {
            const descriptor_shortage few{spare};
            done = test_rig.run(req);
            test_rig.settle();
        }
        if (!done->code) {
            CHECK(stdout_of(done) == "ran\n");
            CHECK(spare > 0);
            return;
        }
        CHECK_HAS(done->error, "Too many open files");
        CHECK(done->out.data == (done->exit_code == 0 ? "ran\n" : ""));
        CHECK(test_rig.get<engine_info>(test_rig.runner.async_probe(probe_mode::refresh)).error == "");
    }
}

} // namespace

TEST_CASE_FIXTURE(recovery_rig, "a run fails with the cause, however many descriptors are missing") {
    run_with_few_descriptors(*this, fresh("echo ran"));
    check_recovered();
}

TEST_CASE_FIXTURE(recovery_rig, "a stored workspace loses nothing by it") {
    const folder base;
    {
        const auto files =
            std::make_shared<workspaces>(context.get_executor(), open_sqlite_store(base / "store"), base / "folders");
        const auto in = [&](std::string script) {
            return fresh(std::move(script)).tenant("a").stored_workspace(files);
        };
        run_stdout(in("mkdir -p a/b/c; echo ran >a/b/c/kept"));
        std::filesystem::remove_all(files->folder_of("a"));
        run_with_few_descriptors(*this, in("cat a/b/c/kept | tee a/b/new"));
        std::filesystem::remove_all(files->folder_of("a"));
        CHECK(run_stdout(in("cat a/b/new a/b/c/kept")) == "ran\nran\n");
    }
    check_recovered();
}

TEST_CASE("the very first run may find none, and the host does not stand in for the engine") {
    auto settings = test_options();
    settings.allow_unsandboxed = true;
    rig test_rig{settings};
    {
        const descriptor_shortage none{0};
        const auto done = test_rig.run(fresh("true"));
        CHECK(done->code);
        CHECK_HAS(done->error, "Too many open files");
    }
    // tests/memory/pipeline.cpp shows what runs get while the failed probe is remembered.
    test_rig.run_for(2100ms);
    CHECK(test_rig.run(fresh("true"))->sandboxed);
}
