#include "engine/guest_files.hpp"
#include "testing/faults.hpp"
#include "testing/sandbox_rig.hpp"
#include "testing/server.hpp"

using namespace testing;

namespace {

/// Gives a test a repository of its own for image names, and removes its images afterwards.
class test_images {
public:
    test_images() = default;
    test_images(const test_images&) = delete;
    test_images& operator=(const test_images&) = delete;
    ~test_images() {
        shell("docker images --format '{{.Repository}}:{{.Tag}}' " + repository + " | xargs -r docker rmi; " +
              "cofferdam gc --name " + repository);
    }

    [[nodiscard]] std::string name(const std::string& tag) const { return repository + ':' + tag; }

    /// Builds an image that holds a static busybox, and has the given Dockerfile instructions. Returns its name.
    [[nodiscard]] std::string make_base(const std::string& instructions = {}) const {
        output_of(
            "mkdir bin etc && cp /bin/busybox bin && for tool in $(busybox --list); do ln -s busybox bin/$tool; "
            "done 2>/dev/null; echo root:x:0:0::/root:/bin/sh >etc/passwd; echo app:x:7:7::/:/bin/sh >>etc/passwd; "
            "tar -c bin etc | docker import - " +
            name("base"));
        if (!instructions.empty()) {
            build(name("base"), "FROM " + name("base") + '\n' + instructions);
        }
        return name("base");
    }

    static void build(const std::string& image, const std::string& dockerfile) {
        const auto built = shell("docker build --tag " + image + " -", dockerfile);
        REQUIRE_MESSAGE(built.code == 0, built.out, built.err);
    }

    std::string repository = "cofferdam-test-" + random_name();
};

request as_root(const std::string& image, std::string script = {}) {
    return fresh(std::move(script)).image(image).user("root").writable_root();
}

/// A rig whose sandbox runs as root on a writable root.
class snapshot_rig : public sandbox_rig {
public:
    explicit snapshot_rig(const std::string& image, options settings = test_options())
        : sandbox_rig(as_root(image), {}, std::move(settings)) {}

    operation_result<image_report> try_snapshot(const std::string& name) {
        return get<image_report>(test_sandbox.async_snapshot(name));
    }

    /// Takes a snapshot, which must succeed, and returns its id.
    std::string snapshot(const std::string& name) {
        const auto report = try_snapshot(name);
        REQUIRE(report.error == "");
        return report.id;
    }
};

/// Returns what `docker run` makes of an image's configuration, without variables that are empty, and with the defaults
/// spelled out.
std::string effective_config(const std::string& image) {
    return output_of("set -e -o pipefail; docker image inspect " + image + R"sh( | jq -S '.[0].Config | {
        entry_point: ((.Entrypoint // []) | if . == [""] then [] else . end),
        command: (.Cmd // []),
        user: (if (.User // "") == "" then "0" else .User end),
        folder: (if (.WorkingDir // "") == "" then "/" else .WorkingDir end),
        variables: ((.Env // []) | map(select(test("_proxy=$"; "i") | not)) | sort),
        health_check: (if .Healthcheck.Test == ["NONE"] then null else .Healthcheck end),
        labels: ((.Labels // {}) | with_entries(select(.value != "" and (.key | startswith("cofferdam.snapshot") | not)))),
        volumes: .Volumes, ports: .ExposedPorts, signal: .StopSignal, no_network: (.NetworkDisabled // false)}')sh");
}

bool image_exists(const std::string& image) {
    return shell("docker image inspect " + image).code == 0;
}

} // namespace

TEST_CASE_FIXTURE(test_images, "a snapshot has the root's changes and no in-memory folder, and its sandbox goes on") {
    snapshot_rig box{make_base("VOLUME /data")};
    box.sandbox_stdout("echo kept >/etc/kept; rm /bin/yes; touch /tmp/a /dev/shm/a /data/a; "
                       "sleep 999 >/dev/null 2>&1 & echo $! >/tmp/pid");
    const auto id = box.snapshot(repository);
    CHECK(id + '\n' == output_of("docker image inspect --format '{{.Id}}' " + name("latest")));
    CHECK(box.sandbox_stdout("echo later >/etc/kept; kill -0 $(cat /tmp/pid) && ls /tmp/a") == "/tmp/a\n");

    for (int rollout = 0; rollout < 2; ++rollout) {
        CHECK(box.run_stdout(as_root(repository, "cat /etc/kept; echo changed >/etc/kept; test ! -e /bin/yes")) ==
              "kept\n");
    }
    CHECK(output_of("docker run --rm --network none " + repository + " find /tmp /dev/shm /data -type f") == "");
}

TEST_CASE_FIXTURE(test_images, "a snapshot has the configuration of its image, and so has a snapshot of it") {
    std::string instructions;
    SUBCASE("which sets nothing") {}
    SUBCASE("which sets only a command") {
        instructions = "CMD echo hello\nHEALTHCHECK CMD test -e '/a b' || exit 1";
    }
    SUBCASE("which sets only an entry point") {
        instructions = R"(ENTRYPOINT ["/bin/echo"])";
    }
    SUBCASE("which sets everything") {
        instructions = R"(ENTRYPOINT ["/bin/echo", "a \"b\" $c\n"]
            CMD ["d", ""]
            WORKDIR "/a b/\$c/it's"
            USER app
            ENV PLAIN="x \$y" https_proxy="http://u:\$p\"'\\@h b" NO_PROXY="a\\"
            LABEL team="a b"
            EXPOSE 80
            STOPSIGNAL SIGINT
            HEALTHCHECK --interval=7s --timeout=3s --start-period=1m --retries=2 CMD ["/bin/true", "a b"])";
    }
    const auto base = make_base(instructions);
    snapshot_rig{base}.snapshot(name("first"));
    CHECK(effective_config(name("first")) == effective_config(base));
    snapshot_rig{name("first")}.snapshot(name("second"));
    CHECK(effective_config(name("second")) == effective_config(base));
}

TEST_CASE_FIXTURE(test_images, "a user's own container of a snapshot is no leftover, and has no open stdin") {
    const auto base = make_base("CMD echo hello");
    snapshot_rig{base}.snapshot(name("saved"));
    CHECK(output_of("docker run --network none --name " + repository + ' ' + name("saved") +
                    "; cofferdam gc --engine $ENGINE --name " + repository + " >&2; docker inspect --format " +
                    R"('{{.Config.OpenStdin}} {{.Config.StdinOnce}} [{{index .Config.Labels "cofferdam.owner"}}]' )" +
                    repository + "; docker rm " + repository + " >&2") == "hello\nfalse false []\n");
}

TEST_CASE_FIXTURE(test_images, "a snapshot holds no variable, token or header of a request, and no guest") {
    const server api;
    const auto variable = random_name();
    const auto header = random_name();
    const auto written = random_name();
    sandbox_rig box{as_root(make_base()).env("KEY", variable).api_bridge(api.url).api_header("X-Key", header)};
    const auto token = box.sandbox_stdout("echo " + written + " >/written; printf %s $COFFERDAM_API_TOKEN");
    REQUIRE(token.size() > 20);
    REQUIRE(box.get<image_report>(box.test_sandbox.async_snapshot(name("saved"))).error == "");

    const folder saved;
    // Layers may be compressed.
    output_of("set -e; cd " + saved.path() + "; mkdir files; docker save " + name("saved") +
              " | tar -xC files; find files -type f -exec zcat -f {} + >all");
    const auto content = saved.read("all");
    CHECK(contains(content, written));
    for (const auto& secret : {variable, header, token}) {
        CHECK_FALSE(contains(content, secret));
    }
    const auto guest = guest_program();
    CHECK_FALSE(contains(content, guest.substr(0, 256)));
}

TEST_CASE_FIXTURE(test_images, "a snapshot takes no name from an image that was not saved under it") {
    const auto base = make_base();
    snapshot_rig box{base};
    box.snapshot(name("saved"));
    build(name("derived"), "FROM " + name("saved") + "\nENV A=1");
    output_of("docker tag " + name("saved") + ' ' + name("alias"));
    const auto list_images = "docker images --no-trunc --format '{{.Tag}} {{.ID}}' " + repository + " | sort";
    const auto before = output_of(list_images);
    for (const auto& taken : {base, "docker.io/library/" + base, name("derived"), name("alias")}) {
        const auto refused = box.try_snapshot(taken);
        CHECK(refused.code == errc::invalid_request);
        CHECK_HAS(refused.error, "choose another name");
    }
    CHECK_HAS(box.try_snapshot(std::string{default_image}).error, "default image");
    for (const auto& invalid : {std::string{}, std::string{"--help"}, name("a&pause=0"), name(""), repository + "/../a",
                                repository + "/Upper", repository + "@sha256:00"}) {
        CHECK_MESSAGE(box.try_snapshot(invalid).code == errc::invalid_request, invalid);
    }
    CHECK(output_of(list_images) == before);
}

TEST_CASE_FIXTURE(test_images, "a sandbox that cannot be saved says why, and is not opened for that") {
    auto settings = test_options();
    auto template_request = as_root(name("absent"));
    std::string reason = "Kubernetes and the host cannot";
    SUBCASE("on a read-only root") {
        template_request = fresh("");
        reason = "read-only";
    }
    SUBCASE("on Kubernetes") {
        settings.engine = engine_kind::kubernetes;
    }
    SUBCASE("on the host") {
        settings.engine = engine_kind::host;
        settings.allow_unsandboxed = true;
    }
    rig fixture{settings};
    auto box = fixture.runner.make_sandbox(template_request);
    const auto refused = fixture.get<image_report>(box.async_snapshot(name("saved")));
    CHECK(refused.code == errc::invalid_request);
    CHECK_HAS(refused.error, reason);
    CHECK(fixture.runner.stats().containers_started == 0);
}

TEST_CASE_FIXTURE(test_images, "later runs get the latest snapshot of a name, and always does not pull over it") {
    auto settings = test_options();
    settings.pull = pull_policy::always;
    // Nothing listens on this port.
    repository.insert(0, "127.0.0.1:1/");
    snapshot_rig{make_base()}.snapshot(repository);
    snapshot_rig box{repository, settings};
    const auto read = fresh("cat /version").image(repository);
    for (const std::string version : {"one", "two"}) {
        box.sandbox_stdout("printf " + version + " >/version");
        box.snapshot(name("latest"));
        CHECK(box.run_stdout(read) == version);
        CHECK(box.run_stdout(request{read}.isolation(isolation::reuse)) == version);
        CHECK(box.prewarm(read, 2).containers == 2);
    }
}

TEST_CASE_FIXTURE(test_images, "a snapshot waits for the commands in progress, and can be cancelled meanwhile") {
    snapshot_rig box{make_base()};
    auto command = box.get<running_command>(box.test_sandbox.async_start(fresh("cat >/input; echo done >/done")));
    asio::cancellation_signal cancellation;
    std::vector<error_code> codes;
    const auto record = [&](error_code error, const image_report&) { codes.push_back(error); };
    box.test_sandbox.async_snapshot(name("cancelled"), asio::bind_cancellation_slot(cancellation.slot(), record));
    box.test_sandbox.async_snapshot(name("first"), record);
    box.test_sandbox.async_snapshot(name("second"), record);
    box.sandbox_stdout("true");
    cancellation.emit(asio::cancellation_type::total);
    box.until([&] { return !codes.empty(); });
    command.close_input();
    box.until([&] { return codes.size() == 3; });
    CHECK((codes == std::vector<error_code>{asio::error::operation_aborted, {}, {}}));
    CHECK_FALSE(image_exists(name("cancelled")));
    CHECK(box.run_stdout(fresh("cat /done").image(name("first"))) == "done\n");
}

TEST_CASE_FIXTURE(test_images, "what comes while the container is paused waits for the snapshot") {
    // This client makes a commit last until the test lets it go on.
    const folder client;
    auto settings = with_client_script(client, R"(commit) name=${*: -2:1}; docker pause $name >&2; touch paused
        while [[ ! -e resume ]]; do sleep 0.02; done; docker unpause $name >&2;;)");
    settings.engine = engine_kind::docker_cli;
    settings.stop_timeout = 5s;
    sandbox_options limits;
    limits.idle_timeout = 4s;
    sandbox_rig box{as_root(make_base()), limits, settings};
    std::optional<error_code> saved;
    const auto begin_snapshot = [&] {
        box.test_sandbox.async_snapshot(name("saved"), [&](error_code error, const image_report&) { saved = error; });
        box.until_exists(client / "paused");
    };
    const auto resume_after = [&](std::chrono::milliseconds time) {
        box.run_for(time);
        client.write("resume", "");
        box.until([&] { return saved.has_value(); });
    };
    SUBCASE("a command, whose timeout has not begun") {
        begin_snapshot();
        const auto command = box.begin_in_sandbox(fresh("echo ran").timeout(2s));
        resume_after(11s);
        CHECK(stdout_of(box.finish(command)) == "ran\n");
    }
    SUBCASE("the idle limit") {
        begin_snapshot();
        resume_after(5s);
        CHECK(box.sandbox_stdout("echo open") == "open\n");
    }
    SUBCASE("a cancelling shutdown") {
        begin_snapshot();
        std::optional<error_code> shut_down;
        box.runner.async_shutdown(shutdown_mode::cancel, [&](error_code error) { shut_down = error; });
        resume_after(4s);
        box.until([&] { return shut_down.has_value(); });
        CHECK((shut_down == error_code{}));
    }
    CHECK((saved == error_code{}));
    CHECK(image_exists(name("saved")));
}

TEST_CASE_FIXTURE(test_images, "the audit log records each snapshot, and each that is refused") {
    const folder logs;
    auto settings = test_options();
    settings.policy.audit_log = logs / "audit";
    snapshot_rig box{make_base(), settings};
    box.sandbox_stdout("true");
    const auto id = box.snapshot(name("saved"));
    box.try_snapshot(name("base"));
    CHECK(
        output_of(
            R"(jq -rs '.[1].sandbox as $box | .[] | select(.event == "snapshot") | [.event, .sandbox == $box, .image, .snapshot,
                               .snapshot_id // "-", has("error")] | join(" ")' )" +
            logs / "audit") == "snapshot true " + name("base") + ' ' + name("saved") + ' ' + id +
                                   " false\nsnapshot true " + name("base") + ' ' + name("base") + " - true\n");
}

TEST_CASE_FIXTURE(test_images, "gc --snapshots removes those that are old enough and not in use") {
    const auto gc = [&](const std::string& flags) {
        return output_of("cofferdam gc --engine $ENGINE --name " + repository + ' ' + flags + " | sed 1d");
    };
    const auto base = make_base();
    std::string replaced;
    {
        snapshot_rig box{base};
        replaced = box.snapshot(name("saved"));
        for (const char* tag : {"saved", "used", "tagged", "parent"}) {
            box.snapshot(name(tag));
        }
    }
    snapshot_rig{name("saved")}.snapshot(name("child"));
    output_of("docker tag " + name("tagged") + ' ' + name("mine"));
    // An image that is built on a snapshot, and has lost its name, is still no snapshot.
    build(name("derived"), "FROM " + name("parent") + "\nENV A=1");
    const auto derived = one_line(output_of("docker images --quiet " + name("derived")));
    build(name("derived"), "FROM " + name("parent") + "\nENV A=2");
    const bool engine_keeps_nameless = image_exists(derived);
    const sandbox_rig user{fresh("").image(name("used"))};

    CHECK(gc("--snapshots --older-than 1h") == "removed 0 snapshots\n");
    gc("--snapshots --older-than 1ms");
    CHECK_FALSE(image_exists(replaced));
    CHECK(output_of("docker images --format '{{.Tag}}' " + repository + " | grep -v parent | sort | xargs") ==
          "base derived mine tagged used\n");
    CHECK(image_exists(derived) == engine_keeps_nameless);
    shell("docker rmi " + derived);
    CHECK_HAS(shell("cofferdam gc --older-than 1h").err, "--snapshots");
}

TEST_CASE_FIXTURE(test_images, "the library removes the snapshots of one name, and not the image below them") {
    const auto base = one_line(output_of("docker images --quiet --no-trunc " + make_base()));
    snapshot_rig box{base};
    const auto first = box.snapshot(name("first"));
    const auto second = box.snapshot(name("second"));
    box.get<sync_report>(box.test_sandbox.async_close());
    output_of("docker rmi " + name("base"));
    const bool engine_keeps_nameless = image_exists(base);

    snapshot_filter filter;
    filter.name = name("first");
    CHECK(box.get<snapshot_report>(box.runner.async_remove_snapshots(filter)).removed.empty());
    filter.include_named = true;
    CHECK(box.get<snapshot_report>(box.runner.async_remove_snapshots(filter)).removed == std::vector{first});
    filter.name = repository;
    CHECK(box.get<snapshot_report>(box.runner.async_remove_snapshots(filter)).removed == std::vector{second});
    CHECK(image_exists(base) == engine_keeps_nameless);
    shell("docker rmi " + base);
    filter.older_than = -1ms;
    CHECK(box.get<snapshot_report>(box.runner.async_remove_snapshots(filter)).code == errc::invalid_request);
}
