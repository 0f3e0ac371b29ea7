#include "base/scope_exit.hpp"
#include "testing/busybox_image.hpp"
#include "testing/faults.hpp"

using namespace testing;

TEST_CASE_FIXTURE(rig, "the sandbox image has its tools, its user and its PATH") {
    CHECK(run_stdout(reused("type -P bash bc curl gawk git gzip jq node ps python3 rg sed tar tree unzip | wc -l")) ==
          "15\n");
    CHECK(run_stdout(reused("id -un; pwd; test -s /etc/ssl/certs/ca-certificates.crt")) ==
          "agent\n/home/agent/workspace\n");
    CHECK(run_stdout(reused("echo $PATH"))
              .ends_with(":/bin:/home/agent/.local/bin:/home/agent/workspace/node_modules/.bin\n"));
}

TEST_CASE("an image with only a static busybox runs an argv") {
    const busybox_image image;
    rig fixture;
    CHECK(fixture.run_stdout(request::argv({"/bin/busybox", "id", "-u"}).image(image.name)) == "1000\n");
    for (int i = 0; i < 2; ++i) {
        CHECK(fixture.run_stdout(
                  request::argv({"busybox", "mkdir", "/tmp/once"}).image(image.name).isolation(isolation::reuse)) ==
              "");
    }
    const auto script = fixture.run(fresh("true").image(image.name));
    CHECK(script->exit_code == 127);
    CHECK_HAS(script->err.data, "needs bash or sh");
}

TEST_CASE("each run of an image for another architecture has a warning, and so has doctor") {
    const busybox_image image;
    // Docker 20.10 ignores the architecture in an import's --platform.
    const auto relabelled = output_of("set -e; image=" + image.name + R"sh(; docker save $image | tar -x
        sed -i 's/"architecture":"[a-z0-9]*"/"architecture":"s390x"/' $(jq -r '.[0].Config' manifest.json)
        tar -c * | docker load >&2; offer_image $image
        docker image inspect --format '{{.Id}}' $image)sh");
    const scope_exit remove{[&] { shell("docker rmi " + relabelled); }};
    rig fixture;
    for (int turn = 0; turn < 2; ++turn) {
        const auto done = fixture.run(image.script("true").isolation(isolation::reuse));
        CHECK(done->warnings.at(0).code == warning_code::image_platform);
        CHECK_HAS(done->warning, "linux/s390x");
    }
    CHECK_HAS(shell("cofferdam doctor --engine $ENGINE --image " + image.name).out, "warning: the image's platform");
}

TEST_CASE("an image's entry point, user and volumes do not get past the hardening") {
    const busybox_image image{
        R"(-c 'ENTRYPOINT ["/bin/busybox", "false"]' -c 'CMD ["x"]' -c 'USER root' -c 'VOLUME /data')"};
    rig fixture;
    const auto sh = [&](const std::string& script) {
        return fixture.run_stdout(
            request::argv({"busybox", "sh", "-c", script}).image(image.name).isolation(isolation::reuse));
    };
    CHECK(sh("busybox id -u; echo x >/data/left; busybox stat -f -c %T /data") == "1000\ntmpfs\n");
    CHECK(sh("busybox ls -A /data") == "");
}

TEST_CASE("a rebuilt tag has the volumes of its new image, and none of the old one's") {
    busybox_image image{"-c 'VOLUME /data'"};
    rig fixture;
    CHECK(fixture.run_stdout(image.script("busybox stat -f -c %T /data")) == "tmpfs\n");
    SUBCASE("where the volume has become a folder") {
        image.rebuild("-c 'VOLUME /other'", "mkdir data && echo shown >data/file");
        CHECK(fixture.run_stdout(image.script("busybox cat /data/file; busybox stat -f -c %T /other")) ==
              "shown\ntmpfs\n");
    }
    SUBCASE("where the volume has become a file") {
        image.rebuild("", "echo shown >data");
        CHECK(fixture.run_stdout(image.script("busybox cat /data")) == "shown\n");
    }
}

TEST_CASE("only the first start of an image with volumes takes more than one attempt") {
    const busybox_image image{"-c 'VOLUME /data'"};
    const folder client_folder;
    auto config = with_client_script(client_folder, "");
    config.engine = engine_kind::docker_cli;
    rig fixture{config};
    fixture.run_stdout(image.script("true"));
    fixture.settle();
    std::filesystem::remove(client_folder / "calls");
    CHECK(fixture.run_stdout(image.script("busybox stat -f -c %T /data")) == "tmpfs\n");
    CHECK(output_of("grep -c run " + (client_folder / "calls")) == "1\n");
}

TEST_CASE_FIXTURE(rig, "a missing image is an error that gives the command") {
    const auto done = run(fresh("true").image("cofferdam-test:absent"));
    CHECK(done->code == errc::image_missing);
    CHECK_HAS(done->error, engine_name() == "oci" ? "'cofferdam image import --engine oci cofferdam-test:absent'"
                                                  : "'docker pull cofferdam-test:absent'");
    CHECK_HAS(done->error, "--pull missing");
    CHECK_FALSE(contains(done->error, "build"));
    CHECK_FALSE(done->sandboxed);
}

TEST_CASE_FIXTURE(rig, "what the engine refuses is reported with its own message") {
    // A runtime takes any number of CPUs, but cannot enter a working directory that is a file.
    const busybox_image image{"-c 'WORKDIR /data'", "touch data"};
    const bool is_oci = engine_name() == "oci";
    const auto done = run(is_oci ? image.script("true").as_built() : fresh("true").cpus(9999));
    CHECK(done->code == errc::start_failed);
    CHECK_HAS(done->error, is_oci ? "Not a directory" : "CPUs");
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

TEST_CASE_FIXTURE(rig, "the library's default variables give way to the image's") {
    const busybox_image image{"-c 'ENV OMP_NUM_THREADS=3 PYTHONUNBUFFERED=no'"};
    CHECK(run_stdout(image.script("echo $OMP_NUM_THREADS ${MKL_NUM_THREADS-none} $PYTHONUNBUFFERED")) == "3 none no\n");
}
