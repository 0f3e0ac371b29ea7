// Writable roots, and images that run as their authors built them.

#include "testing/busybox_image.hpp"
#include "testing/sandbox_rig.hpp"

using namespace testing;

namespace {

constexpr const char* task_files =
    R"(ln -s busybox bin/sh && mkdir -p etc root testbed data home/app && mkdir -m 1777 tmp &&
    echo source >testbed/file && echo seed >data/file && echo left >tmp/file &&
    printf 'root:x:0:0::/root:/bin/sh\napp:x:1001:100::/home/app:/bin/sh\n' >etc/passwd &&
    printf 'root:x:0:\nusers:x:100:\nvideo:x:44:app\n' >etc/group)";

} // namespace

TEST_CASE_FIXTURE(rig, "as built, a command has the image's user, home, directory and files") {
    const busybox_image image{R"(-c 'WORKDIR /testbed' -c 'VOLUME /data' -c 'ENTRYPOINT ["/bin/busybox", "false"]')",
                              task_files};
    const auto task =
        fresh("id -u; echo ~ $PWD; cat file /tmp/file /data/file; echo changed >file; touch /new /data/new")
            .image(image.name)
            .as_built();
    for (int i = 0; i < 2; ++i) {
        CHECK(run_stdout(task) == "0\n/root /testbed\nsource\nleft\nseed\n");
    }
    CHECK(run_stdout(image.script("pwd; id -un; echo ~").as_built().cwd("..").user("app")) == "/\napp\n/home/app\n");
    CHECK(run(image.script("cp in out").as_built().file("in", "x").collect("/testbed/out"))->files["/testbed/out"] ==
          "x");
}

TEST_CASE_FIXTURE(rig, "as built, the environment is that of docker run") {
    const busybox_image image{"-c 'ENV A=1 HOME=/elsewhere PATH=/bin'", task_files};
    const std::string print = "busybox env | busybox grep -v ^HOSTNAME= | busybox sort";
    CHECK(run_stdout(image.script(print).as_built()) ==
          output_of("docker run --rm --network none " + image.name + " busybox sh -c '" + print + "'"));
}

TEST_CASE_FIXTURE(rig, "as built, an image's named user is fully hardened") {
    const busybox_image image{"-c 'USER app'", task_files};
    const folder work;
    CHECK(run_stdout(image.script("id; echo ~; grep CapBnd /proc/self/status; echo made >/work/file")
                         .as_built()
                         .workspace(work.path())
                         .workspace_mount("/work")) ==
          "uid=1001(app) gid=100(users) groups=44(video),100(users)\n/home/app\nCapBnd:\t0000000000000000\n");
    CHECK(work.read("file") == "made\n");
}

TEST_CASE_FIXTURE(rig, "a writable root keeps the usual user and folders, and shows the image's own workspace") {
    const busybox_image image{"", task_files};
    CHECK(
        run_stdout(image.script("id -u; echo ~ $PWD; ls /tmp; grep -c ' / [^ ]* rw,' /proc/mounts").writable_root()) ==
        "1000\n/home/agent /home/agent/workspace\n1\n");
    CHECK(run_stdout(image.script("cat file; touch new").writable_root().user("root").workspace_mount("/testbed")) ==
          "source\n");
}

TEST_CASE_FIXTURE(rig, "a writable root cannot be reused, but can be a sandbox's") {
    for (const auto& req : {reused("true").writable_root(), reused("true").as_built()}) {
        const auto done = run(req);
        CHECK(done->code == errc::invalid_request);
        CHECK_HAS(done->error, "cannot be reset");
    }
    auto opened = get<sandbox>(runner.async_open(reused("").as_built()));
    CHECK(finish(begin_deferred(opened.async_run(fresh("true").writable_root())))->succeeded());
}

TEST_CASE_FIXTURE(sandbox_rig, "a command cannot widen its sandbox") {
    for (const auto& wider : {fresh("id").writable_root(), fresh("id").as_built(), fresh("id").user("root"),
                              fresh("id").user("root").shell("main")}) {
        const auto done = run_in_sandbox(wider);
        CHECK(done->code == errc::invalid_request);
        CHECK_HAS(done->error, "opened");
    }
    CHECK(stdout_of(run_in_sandbox(fresh("id -u").user("agent"))) == "1000\n");
}

TEST_CASE_FIXTURE(rig, "an image's health check is never run") {
    const busybox_image base{"", task_files};
    const auto name = "cofferdam-test:" + random_name();
    output_of("printf 'FROM " + base.name +
              "\\nHEALTHCHECK --interval=10ms CMD busybox touch /checked\\n' | docker build -q -t " + name +
              " - && offer_image " + name);
    CHECK(run_stdout(fresh("sleep .5; test ! -e /checked && echo unchecked").image(name).as_built()) == "unchecked\n");
    settle();
    output_of("withdraw_image " + name + " && docker rmi " + name);
}

TEST_CASE_FIXTURE(rig, "an image with musl and no bash works in every way") {
    const busybox_image image{"", std::string{task_files} + R"( && mkdir lib && cp -L /lib/ld-musl-*.so.1 lib &&
        musl-gcc -x c -o bin/whereami - <<<'
            #include <netdb.h>
            #include <pwd.h>
            #include <stdio.h>
            #include <unistd.h>
            int main() {
                char name[99];
                gethostname(name, sizeof name);
                printf("%s %d\n", getpwuid(getuid())->pw_name, gethostbyname(name) != 0);
            }')"};
    CHECK(run_stdout(reused("whereami").image(image.name)) == "agent 1\n");
    CHECK(run_stdout(fresh("whereami").image(image.name).user("app")) == "app 1\n");
    auto opened = get<sandbox>(runner.async_open(fresh("").image(image.name).as_built()));
    CHECK(stdout_of(finish(begin_deferred(opened.async_run(fresh("whereami"))))) == "root 1\n");
    CHECK_HAS(finish(begin_deferred(opened.async_run(fresh("true").shell("main"))))->error, "needs bash");
}

TEST_CASE("the guest serves only in a container that the library has started") {
    const auto done =
        shell(R"(cofferdam run -c 'cat /.cofferdam/guest' --output-limit 16m >guest </dev/null; chmod 755 guest
        docker run --rm --read-only --network none -v "$PWD/guest:/guest:ro" cofferdam-sandbox /guest container)");
    CHECK_HAS(done.err, "refusing to run");
}
