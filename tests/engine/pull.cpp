// Images are pulled from a real registry on loopback, which each test starts.

#include "engine/image_name.hpp"
#include "testing/rig.hpp"

#include <algorithm>
#include <csignal>

using namespace testing;

namespace {

/// A registry that takes only the user "tester" with the password "secret", and a Docker client for it.
///
/// The client has a configuration folder of its own. It counts its pulls, and can be made to hold them back.
class test_registry {
public:
    test_registry() {
        files_.write("passwords", "tester:$2b$04$gHntY2MOd07BMjcHNLgUruPFsJKC4M24me5eR/GxY3lgg5Ed3Dw4K\n");
        files_.write("registry.yml",
                     "version: 0.1\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: " +
                         files_ / "data" + "}}\nauth: {htpasswd: {realm: test, path: " + files_ / "passwords" + "}}\n");
        pid_ = std::stoi(in_folder("timeout 600 docker-registry serve registry.yml </dev/null >log 2>&1 & echo $!\n"
                                   "eventually grep -q 'listening on' log"));
        address_ = one_line(in_folder(R"(sed -nE 's/.*listening on ([0-9.:]+).*/\1/p' log)"));
        image = address_ + "/tiny:1";
        client = files_.write("docker", "#!/bin/bash\ncd " + files_.path() + R"(
            if [[ " $* " == *" pull "* ]]; then
                echo $$ >>pulls
                printf 'begun\033[2J\n'
                while [[ -e held ]]; do sleep 0.02; done
            fi
            DOCKER_CONFIG=$PWD exec docker "$@")");
        log_in("secret");
    }
    test_registry(const test_registry&) = delete;
    test_registry& operator=(const test_registry&) = delete;
    ~test_registry() {
        ::kill(pid_, SIGTERM);
        shell("docker rmi --force " + ids_);
    }

    void log_in(const std::string& password) const {
        in_folder(R"(printf '{"auths":{"%s":{"auth":"%s"}}}' )" + address_ + " $(printf tester:" + password +
                  " | base64) >config.json");
    }

    /// Leaves the credentials to a credential helper.
    void use_credential_helper() const {
        files_.write("docker-credential-test", "#!/bin/sh\necho '{\"Username\":\"tester\",\"Secret\":\"secret\"}'\n");
        files_.write("config.json", R"({"credHelpers":{")" + address_ + R"(":"test"}})");
        in_folder("sed -i 's/DOCKER_CONFIG=/PATH=$PATH:$PWD &/' docker");
    }

    /// Publishes an image whose file /version holds `version`. The engine keeps what it had under that name.
    void publish(const std::string& version) {
        ids_ += ' ' + one_line(in_folder("rm -rf root; mkdir -p root/bin; cp /bin/busybox root/bin; printf " + version +
                                         " >root/version; echo " + random_name() + " >root/unique; name=" + image + R"(
            before=$(docker images --quiet $name)
            tar -cC root . | docker import - $name
            ./docker push $name >&2
            docker rmi $name >&2
            if [[ $before ]]; then docker tag $before $name; fi)"));
    }

    void hold_pulls() const { files_.write("held", ""); }
    void release_pulls() const { std::filesystem::remove(files_ / "held"); }
    [[nodiscard]] long pulls() const { return std::ranges::count(files_.read("pulls"), '\n'); }
    /// Whether the client of the first pull still runs.
    [[nodiscard]] bool first_pull_runs() const {
        return shell("ps -o stat= -p " + std::to_string(std::stoi(files_.read("pulls"))) + " | grep -v Z").code == 0;
    }

    [[nodiscard]] options with(pull_policy policy) const {
        auto settings = test_options();
        settings.docker_program = client;
        settings.pull = policy;
        return settings;
    }

    [[nodiscard]] request read_version() const {
        return request::argv({"/bin/busybox", "cat", "/version"}).image(image);
    }

    std::string image;
    std::string client;

private:
    // NOLINTNEXTLINE(modernize-use-nodiscard)
    std::string in_folder(const std::string& script) const {
        return output_of("set -e; cd " + files_.path() + "; " + script);
    }

    folder files_;
    int pid_ = 0;
    std::string address_;
    std::string ids_;
};

class published_image : public test_registry {
public:
    published_image() { publish("one"); }
};

class refusing_gate final : public policy::gate {
public:
    asio::awaitable<policy::decision> decide(const request& /*req*/) override {
        co_return policy::decision::block("no");
    }
};

} // namespace

TEST_CASE("the names of one image are told from those of another") {
    CHECK(with_default_tag("host:5000/a") == "host:5000/a:latest");
    CHECK(with_default_tag("a@sha256:00") == "a@sha256:00");
    CHECK(repository_of("host:5000/a:1@sha256:00") == "host:5000/a");
    CHECK(same_image_name("python", "docker.io/library/python:latest"));
    CHECK(same_image_name("localhost/a:1", "a:1"));
    CHECK_FALSE(same_image_name("a:1", "a"));
    CHECK_FALSE(same_image_name("localhost:5000/a", "a"));
}

TEST_CASE_FIXTURE(published_image, "runs, a sandbox and a prewarm share one pull, which no timeout of theirs counts") {
    auto settings = with(pull_policy::missing);
    settings.start_timeout = 10s;
    std::string progress;
    settings.on_pull_progress = [&](std::string_view name, std::string_view line) {
        CHECK(name == image);
        progress.append(line).push_back('\n');
    };
    rig fixture{settings};
    hold_pulls();
    std::vector<outcome_ptr> runs(6);
    std::ranges::generate(runs, [&] { return fixture.begin(read_version().timeout(5s).queue_timeout(1s)); });
    const auto cancelled = fixture.begin(read_version());
    std::vector<error_code> others;
    fixture.runner.async_open(read_version(), {}, [&](error_code error, const sandbox&) { others.push_back(error); });
    fixture.runner.async_prewarm(read_version().isolation(isolation::reuse), 1,
                                 [&](error_code error, const container_report&) { others.push_back(error); });
    fixture.until([&] { return !progress.empty(); });

    cancelled->cancel();
    CHECK(fixture.finish(cancelled)->status == status::cancelled);
    CHECK(fixture.run_stdout(fresh("echo other")) == "other\n");
    fixture.run_for(settings.start_timeout + 2s);
    release_pulls();
    for (const auto& run : runs) {
        CHECK(stdout_of(fixture.finish(run)) == "one");
    }
    fixture.until([&] { return others.size() == 2; });
    CHECK((others == std::vector<error_code>(2)));
    CHECK(pulls() == 1);
    CHECK(progress.starts_with("begun\\x1b[2J\n"));
    CHECK_HAS(progress, "Pull complete");
}

TEST_CASE_FIXTURE(published_image, "a missing image is pulled only while it is missing") {
    rig fixture{with(pull_policy::missing)};
    CHECK(fixture.run_stdout(read_version()) == "one");
    publish("two");
    CHECK(fixture.run_stdout(read_version()) == "one");
    CHECK(pulls() == 1);
    fixture.settle();
    output_of("docker rmi " + image);
    CHECK(fixture.run_stdout(read_version()) == "two");
    CHECK(pulls() == 2);
}

TEST_CASE_FIXTURE(published_image, "nothing is pulled by default, or for a run that is refused") {
    CHECK(rig{with(options{}.pull)}.run(read_version())->code == errc::image_missing);
    CHECK(rig{with(pull_policy::always), std::make_shared<refusing_gate>()}.run(read_version())->status ==
          status::blocked);
    CHECK(pulls() == 0);
}

TEST_CASE_FIXTURE(published_image, "always pulls once for each runner, and never the default image") {
    for (const std::string version : {"two", "three"}) {
        publish(version);
        rig fixture{with(pull_policy::always)};
        CHECK(fixture.run_stdout(read_version()) == version);
        CHECK(fixture.run_stdout(read_version()) == version);
        fixture.run_stdout(fresh("true"));
    }
    CHECK(pulls() == 2);
}

TEST_CASE_FIXTURE(published_image, "after a pull, no container of the earlier image serves a run") {
    rig fixture{with(pull_policy::never)};
    const auto first = fixture.get<image_report>(fixture.runner.async_pull_image(image));
    REQUIRE(first.error == "");
    CHECK(first.id + '\n' == output_of("docker image inspect --format '{{.Id}}' " + image));
    CHECK_HAS(first.log, "Pull complete");
    CHECK(fixture.prewarm(read_version(), 2).containers == 2);
    // This container is lent out during the pull.
    const auto reusable = [&](request req) { return std::move(req).image(image).isolation(isolation::reuse); };
    auto busy =
        fixture.get<running_command>(fixture.runner.async_start(reusable(request::argv({"/bin/busybox", "cat"}))));

    publish("two");
    CHECK(fixture.get<image_report>(fixture.runner.async_pull_image(image)).id != first.id);
    busy.close_input();
    stdout_of(fixture.finish(rig::begin_deferred(busy.async_wait())));
    CHECK(fixture.run_stdout(reusable(read_version())) == "two");
    CHECK(fixture.run_stdout(read_version()) == "two");
}

TEST_CASE_FIXTURE(published_image, "a failed pull gives all its runs the registry's reason, and is tried again") {
    log_in("wrong");
    rig fixture{with(pull_policy::always)};
    const std::array runs{fixture.begin(read_version()), fixture.begin(read_version())};
    for (const auto& run : runs) {
        CHECK(fixture.finish(run)->code == errc::pull_failed);
        CHECK_HAS(run->error, "unauthorized");
    }
    CHECK(pulls() == 1);

    use_credential_helper();
    fixture.run_for(2100ms);
    CHECK(fixture.run_stdout(read_version()) == "one");
    const auto absent = fixture.get<image_report>(fixture.runner.async_pull_image(image + "-absent"));
    CHECK(absent.code == errc::pull_failed);
    CHECK_HAS(absent.error, "manifest unknown");
}

TEST_CASE_FIXTURE(published_image, "a pull stops when nothing waits for it") {
    auto settings = with(pull_policy::missing);
    hold_pulls();
    SUBCASE("because its run is cancelled") {
        rig fixture{settings};
        const auto run = fixture.begin(read_version());
        fixture.until([&] { return pulls() == 1; });
        run->cancel();
        CHECK(fixture.finish(run)->status == status::cancelled);
        fixture.until([&] { return !first_pull_runs(); });
        release_pulls();
        CHECK(fixture.run_stdout(read_version()) == "one");
    }
    SUBCASE("because of a cancelling shutdown") {
        error_code pulled;
        {
            rig fixture{settings};
            fixture.runner.async_pull_image(image, [&](error_code error, const image_report&) { pulled = error; });
            fixture.until([&] { return pulls() == 1; });
        }
        CHECK(pulled == asio::error::operation_aborted);
    }
    SUBCASE("because only a prewarm is left for a draining shutdown") {
        rig fixture{settings};
        std::vector<error_code> codes;
        fixture.runner.async_prewarm(read_version(), 1,
                                     [&](error_code error, const container_report&) { codes.push_back(error); });
        fixture.until([&] { return pulls() == 1; });
        fixture.runner.async_shutdown(shutdown_mode::drain, [&](error_code error) { codes.push_back(error); });
        fixture.until([&] { return codes.size() == 2; });
        CHECK((codes == std::vector<error_code>{errc::shut_down, {}}));
    }
    SUBCASE("because of its timeout") {
        settings.pull_timeout = 2s;
        const auto run = rig{settings}.run(read_version());
        CHECK(run->code == errc::pull_failed);
        CHECK_HAS(run->error, "within 2 s");
    }
    CHECK_FALSE(first_pull_runs());
}

TEST_CASE("a pull is refused for a name that is not valid, and where nodes pull") {
    rig fixture;
    for (const char* name : {"", "--help", "a b", "127.0.0.1:1/Upper", "a/../../containers/b"}) {
        CHECK_MESSAGE(fixture.get<image_report>(fixture.runner.async_pull_image(name)).code == errc::invalid_request,
                      std::string{name});
    }
    auto settings = test_options();
    settings.engine = engine_kind::kubernetes;
    rig cluster{settings};
    CHECK_HAS(cluster.get<image_report>(cluster.runner.async_pull_image("a")).error, "each node pulls");
}

TEST_CASE_FIXTURE(published_image, "the program pulls, with its progress on stderr") {
    const auto engine = " --engine $ENGINE --docker " + client + ' ';
    const auto run = shell("cofferdam run --pull missing --image " + image + engine + "-- /bin/busybox cat /version");
    CHECK(run.out == "one");
    CHECK_HAS(run.err, "cofferdam: pulling " + image + ": begun\\x1b[2J\n");

    publish("two");
    const auto id = output_of("cofferdam image pull" + engine + image);
    CHECK(id == output_of("docker image inspect --format '{{.Id}}' " + image));
    CHECK(output_of("cofferdam run --image " + image + engine + "-- /bin/busybox cat /version") == "two");

    const auto absent = shell("cofferdam image pull" + engine + image + "-absent");
    CHECK(absent.code == 125);
    CHECK_HAS(absent.err, "was not pulled");
    CHECK_HAS(shell("cofferdam run --pull sometimes -c true").err, "is not one of always, missing, never");
}
