// The user that a request names, on images that people really have.

#include "testing/busybox_image.hpp"
#include "testing/faults.hpp"

#include <unistd.h>

using namespace testing;

namespace {

/// Returns a script that gives an image the user `app`, who is also in the group `video`.
std::string with_app_user(int uid) {
    return "mkdir etc && printf 'root:x:0:0::/root:/bin/sh\\ntoor:x:0:0::/root:/bin/sh\\napp:x:" + std::to_string(uid) +
           ":100::/srv/app:/bin/sh' >etc/passwd && printf 'root:x:0:\\nusers:x:100:\\nvideo:x:44:app\\n' >etc/group";
}

} // namespace

TEST_CASE_FIXTURE(rig, "a named user has the image's ids, scratch folders of its own, and no capabilities") {
    const busybox_image image{"", with_app_user(1001)};
    CHECK(run_stdout(image.script("touch ~/a /tmp/a a; id; echo $USER; grep CapBnd /proc/self/status").user("app")) ==
          "uid=1001(app) gid=100(users) groups=44(video),100(users)\napp\nCapBnd:\t0000000000000000\n");
    CHECK(run_stdout(image.script("id").user("1001:video")) == "uid=1001(app) gid=44(video) groups=44(video)\n");
}

TEST_CASE_FIXTURE(rig, "a user or group that the image lacks, or that is misspelt, is an error that names it") {
    for (const char* user : {"nemo", "agent:nemo"}) {
        const auto done = run(fresh("true").user(user));
        CHECK(done->code == errc::invalid_request);
        CHECK_HAS(done->error, "'nemo'");
    }
    for (const char* user : {"--privileged", "a b", ":0", "0:", "1:2:3", "4294967296", "root\n"}) {
        CHECK_HAS(run(fresh("true").user(user))->error, "must be NAME or UID");
    }
}

TEST_CASE_FIXTURE(rig, "any uid has a passwd entry, and the image keeps its own") {
    CHECK(run_stdout(fresh("id; getent passwd $USER agent | cut -d: -f3,6; python3 -c 'import pwd; pwd.getpwuid(4321)'")
                         .user("4321")) ==
          "uid=4321(agent4321) gid=4321(agent4321) groups=4321(agent4321)\n4321:/home/agent\n1000:/home/agent\n");
    const busybox_image no_accounts;
    CHECK(run_stdout(no_accounts.script("id")) == "uid=1000(agent) gid=1000(agent) groups=1000(agent)\n");
    const busybox_image no_last_line_break{"", with_app_user(1001)};
    CHECK(run_stdout(no_last_line_break.script("whoami; id -u app")) == "agent\n1001\n");
}

TEST_CASE_FIXTURE(rig, "the owner of a mounted workspace has a passwd entry") {
    const folder work;
    output_of("as_root chown 4321:4322 " + work.path() + " && as_root chmod 777 " + work.path());
    CHECK(run_stdout(reused("id -un; id -gn").workspace(work.path())) == "agent4321\nagent4322\n");
    output_of("as_root chown " + std::to_string(::getuid()) + ' ' + work.path());
}

TEST_CASE("only the first start looks a user up, until the tag is rebuilt") {
    busybox_image image{"", with_app_user(1001)};
    const folder client_folder;
    auto config = with_client_script(client_folder, "");
    config.engine = engine_kind::docker_cli;
    rig fixture{config};
    const auto print_uid = image.script("id -u").user("app");
    CHECK(fixture.run_stdout(print_uid) == "1001\n");
    fixture.settle();
    std::filesystem::remove(client_folder / "calls");
    CHECK(fixture.run_stdout(print_uid) == "1001\n");
    CHECK(output_of("grep -c run " + (client_folder / "calls")) == "1\n");
    image.rebuild("", with_app_user(1002));
    CHECK(fixture.run_stdout(print_uid) == "1002\n");
}

TEST_CASE_FIXTURE(rig, "a container in which root has run is not reused, whatever root is called") {
    const busybox_image image{"", with_app_user(1001)};
    for (const char* user : {"root", "root", "toor", "toor"}) {
        CHECK(run_stdout(image.script("id -u; mkdir /dev/planted").user(user).isolation(isolation::reuse)) == "0\n");
    }
}

TEST_CASE_FIXTURE(rig, "users never share a reused container") {
    const auto host_name_of = [&](const char* user) { return run_stdout(reused("echo $HOSTNAME").user(user)); };
    const auto first = host_name_of("nobody");
    CHECK(host_name_of("daemon") != first);
    CHECK(host_name_of("nobody") == first);
}

TEST_CASE_FIXTURE(rig, "root alone leaves the root file system read-only") {
    const auto done = run(fresh("id -u; touch /usr/x /etc/hosts").user("root"));
    CHECK(done->out.data == "0\n");
    CHECK_HAS(done->err.data, "'/usr/x': Read-only file system");
    CHECK_HAS(done->err.data, "'/etc/hosts': Read-only file system");
}

TEST_CASE("an unsandboxed run refuses the settings of an image") {
    auto config = test_options();
    config.engine = engine_kind::host;
    config.allow_unsandboxed = true;
    rig fixture{config};
    for (const auto& req : {fresh("id").user("nobody"), fresh("id").writable_root(), fresh("id").as_built()}) {
        CHECK(fixture.run(req)->code == errc::limit_unenforceable);
    }
}
