#include "testing/rig.hpp"

#include <sys/stat.h>
#include <unistd.h>

using namespace testing;
namespace fs = std::filesystem;

TEST_CASE_FIXTURE(rig, "a workspace lasts, whatever its name; scratch does not") {
    const folder parent{"odd:name,\"ü\" ,readonly="};
    const auto ending_in_space = parent / "$(x) 'y'\n ";
    fs::create_directory(ending_in_space);
    fs::permissions(ending_in_space, fs::perms::all);
    for (const auto& path : {parent.path(), ending_in_space}) {
        for (const auto mode : {isolation::fresh, isolation::reuse}) {
            run_stdout(fresh("echo kept >file; echo lost >/tmp/file").workspace(path).isolation(mode));
            CHECK(run_stdout(fresh("pwd; cat file; ls /tmp").workspace(path).isolation(mode)) ==
                  "/home/agent/workspace\nkept\n");
            CHECK(fs::remove(path + "/file"));
        }
    }
}

TEST_CASE_FIXTURE(rig, "a read-only workspace can be read and not written") {
    const folder work;
    work.write("given", "text");
    const auto done = run(fresh("cat given; touch new").workspace(work.path(), access::read_only));
    CHECK(done->out.data == "text");
    CHECK_HAS(done->err.data, "Read-only file system");
    CHECK(done->warning == "");
}

TEST_CASE_FIXTURE(rig, "links are resolved, and the mount point is a setting") {
    const folder work;
    const folder links;
    work.write("marker", "");
    fs::create_directory_symlink(work.path(), links / "link");
    CHECK(run_stdout(fresh("pwd; ls").workspace(links / "link").workspace_mount("/workspace")) ==
          "/workspace\nmarker\n");
    CHECK(run_stdout(fresh("pwd; touch x").workspace_mount("/workspace")) == "/workspace\n");
}

TEST_CASE_FIXTURE(rig, "commands run as the workspace's owner") {
    const folder work;
    const auto owner = ::getuid() == 0 ? 4321 : ::getuid();
    if (::getuid() == 0) {
        REQUIRE(::chown(work.path().c_str(), owner, 0) == 0);
    }
    CHECK(run_stdout(fresh("touch made ~/x ~/.cache/x; id -u; test $(id -g) != 0").workspace(work.path())) ==
          std::to_string(owner) + '\n');
    struct stat file_status{};
    REQUIRE(::stat((work / "made").c_str(), &file_status) == 0);
    CHECK(file_status.st_uid == owner);
}

TEST_CASE_FIXTURE(rig, "a root-owned workspace gets a warning with the remedy, and keeps its owner") {
    const auto done = run(fresh("id -u").workspace("/usr/share/doc"));
    CHECK(done->out.data == "1000\n");
    CHECK_HAS(done->warning, "chown -R 1000:1000");
    CHECK(output_of("stat -c %u /usr/share/doc") == "0\n");
}

TEST_CASE_FIXTURE(rig, "a new folder at an old path gets a new container") {
    const folder parent;
    const auto path = parent / "work";
    for (const char* name : {"old", "new"}) {
        fs::remove_all(path);
        fs::create_directories(path + '/' + name);
        CHECK(run_stdout(reused("ls").workspace(path)) == std::string{name} + '\n');
    }
}
