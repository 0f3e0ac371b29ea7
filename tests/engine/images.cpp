#include "testing/rig.hpp"

using namespace testing;

namespace {

/// An image with one file: a static busybox.
class busybox_image {
public:
    explicit busybox_image(const std::string& changes = {}) {
        output_of("mkdir bin && cp /bin/busybox bin && ! ldd bin/busybox && tar -c bin | docker import " + changes +
                  " - " + name);
    }
    busybox_image(const busybox_image&) = delete;
    busybox_image& operator=(const busybox_image&) = delete;
    ~busybox_image() { shell("docker rmi " + name); }

    std::string name = "cofferdam-test:" + random_name();
};

} // namespace

TEST_CASE_FIXTURE(rig, "the sandbox image has its tools, its user and its PATH") {
    CHECK(out(reused("type -P bash bc curl gawk git gzip jq node ps python3 rg sed tar tree unzip | wc -l")) == "15\n");
    CHECK(out(reused("id -un; pwd; test -s /etc/ssl/certs/ca-certificates.crt")) == "agent\n/home/agent/workspace\n");
    CHECK(
        out(reused("echo $PATH")).ends_with(":/bin:/home/agent/.local/bin:/home/agent/workspace/node_modules/.bin\n"));
}

TEST_CASE("an image with only a static busybox runs an argv") {
    const busybox_image image;
    rig box;
    CHECK(box.out(request::argv({"/bin/busybox", "id", "-u"}).image(image.name)) == "1000\n");
    for (int i = 0; i < 2; ++i) {
        CHECK(box.out(request::argv({"busybox", "mkdir", "/tmp/once"}).image(image.name).isolation(isolation::reuse)) ==
              "");
    }
    const auto script = box.run(fresh("true").image(image.name));
    CHECK(script->exit_code == 127);
    CHECK_HAS(script->err.data, "needs bash or sh");
}

TEST_CASE("an image's entry point, user and volumes do not get past the hardening") {
    const busybox_image image{
        R"(-c 'ENTRYPOINT ["/bin/busybox", "false"]' -c 'CMD ["x"]' -c 'USER root' -c 'VOLUME /data')"};
    rig box;
    const auto sh = [&](const std::string& script) {
        return box.out(request::argv({"busybox", "sh", "-c", script}).image(image.name).isolation(isolation::reuse));
    };
    CHECK(sh("busybox id -u; echo x >/data/left; busybox stat -f -c %T /data") == "1000\ntmpfs\n");
    CHECK(sh("busybox ls -A /data") == "");
}

TEST_CASE_FIXTURE(rig, "a missing image is an error that gives the command") {
    const auto done = run(fresh("true").image("cofferdam-test:absent"));
    CHECK(done->code == errc::image_missing);
    CHECK_HAS(done->error, "cofferdam image build --image cofferdam-test:absent");
    CHECK_FALSE(done->sandboxed);
}

TEST_CASE_FIXTURE(rig, "what the engine refuses comes in its own words") {
    const auto done = run(fresh("true").cpus(9999));
    CHECK(done->code == errc::start_failed);
    CHECK_HAS(done->error, "CPUs");
}

TEST_CASE_FIXTURE(rig, "a build that fails says why") {
    const busybox_image no_shell;
    const auto name = "cofferdam-test:" + random_name();
    const auto failed = get<image_report>(runner.async_build_image(name, no_shell.name));
    CHECK(failed.code == errc::build_failed);
    CHECK_HAS(failed.log, "/bin/sh");
    CHECK(get<image_report>(runner.async_build_image("--help")).code == errc::invalid_request);
    CHECK(run(fresh("true").image(name))->code == errc::image_missing);
}
