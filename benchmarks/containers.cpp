// Compares new containers and forks on the oci engine with the same by Docker's commands.

#include "base/text.hpp"
#include "baselines.hpp"
#include "engine/oci/catalogue.hpp"
#include "harness.hpp"

#include <boost/asio/use_future.hpp>

#include <sys/stat.h>

namespace bench {
namespace {

using namespace cofferdam;

constexpr std::size_t at_once = 4;

request as_root(std::string script = "true") {
    return request::script(std::move(script)).user("root").writable_root();
}

/// Calls a runner's operations one at a time. Each throws if it fails.
class sandbox_host : public benchmark_runner {
public:
    explicit sandbox_host(engine_kind engine) : benchmark_runner(options_for(engine)) {}

    template <class Deferred>
    auto get(Deferred operation) {
        auto value = std::move(operation)(boost::asio::use_future);
        run_until_idle();
        return value.get();
    }

    void run_in(sandbox& box, const std::string& script) {
        require_success(get(box.async_run(request::script(script))));
    }

    void run_and_close(sandbox box, const std::string& script) {
        run_in(box, script);
        get(box.async_close());
    }
};

double mebibytes_in_store() {
    double bytes = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator{oci::image_store_path({})}) {
        struct stat status{};
        bytes += ::lstat(entry.path().c_str(), &status) == 0 ? 512.0 * static_cast<double>(status.st_blocks) : 0;
    }
    return bytes / (1U << 20U);
}

void measure_start_rate(report& results, std::size_t rounds) {
    const std::string workload = "`true` as root on a writable root, 4 at once";
    auto& on_oci = results.row(workload, "fresh, oci");
    auto& by_docker = results.row(workload, "docker run");
    benchmark_runner host{options_for(engine_kind::oci)};
    host.run_once(as_root());
    for (std::size_t round = 0; round < rounds; ++round) {
        measure_rate(on_oci, [&](series& samples) { host.repeat(samples, as_root(), 60, at_once); });
        measure_rate(by_docker,
                     [](series& samples) { repeat_blocking(samples, [] { docker_run(as_root()); }, 16, at_once); });
    }
    results.expect_at_least("fresh as root, oci, sustained: rate / docker run's", on_oci.rate() / by_docker.rate(), 10);
}

void measure_sandbox_life(report& results, std::size_t rounds) {
    const std::string workload = "opening a sandbox, `true`, and closing it";
    auto& on_oci = results.row(workload, "oci");
    auto& by_docker = results.row(workload, "docker run, exec and rm");
    sandbox_host host{engine_kind::oci};
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(on_oci, [&] { host.run_and_close(host.get(host.runner.async_open(as_root())), "true"); }, 20);
        repeat_blocking(by_docker, [] { exec_container{as_root()}.run("true"); }, 3);
    }
    results.expect_at_most("a sandbox's whole life, oci / docker run, exec and rm", on_oci.p50() / by_docker.p50(),
                           0.15);
}

void measure_whole_program(report& results, std::size_t rounds) {
    const std::string workload = "`true`, with the client's whole process";
    auto& on_oci = results.row(workload, "cofferdam run, oci");
    auto& by_docker = results.row(workload, "docker run");
    const std::vector<std::string> command{
        WHEEL_PROGRAM, "run", "--engine=oci", "--image-store=" + oci::image_store_path({}), "-c", "true"};
    for (std::size_t round = 0; round < rounds; ++round) {
        repeat_blocking(on_oci, [&] { run_with_input(command, ""); }, 20);
        repeat_blocking(by_docker, [] { docker_run(request::script("true")); }, 4);
    }
    results.expect_at_most("cofferdam run -c true, oci / docker run", on_oci.p50() / by_docker.p50(), 0.2);
}

/// Returns a script that writes 50 MiB in 2,000 files.
std::string install_into(const std::string& folder) {
    return "for i in {1..40}; do mkdir -p " + folder + "/$i; head -c 1310700 /dev/urandom | split -b 26214 - " +
           folder + "/$i/; done";
}

void measure_forks(report& results, std::size_t rounds) {
    const std::string workload = "changing 1 of 2,000 files, a fork, a run, and closing it";
    const std::string change = "echo changed >>/opt/1/aa";
    const std::string check = "tail -n 1 /opt/1/aa | grep -q changed";
    sandbox_host on_oci{engine_kind::oci};
    sandbox_host on_docker{engine_kind::docker_api};
    const auto branch = [&](sandbox_host& host, sandbox& box, const std::string& method, std::size_t count) {
        const auto once = [&] {
            host.run_in(box, change);
            host.run_and_close(host.get(box.async_fork()), check);
        };
        repeat_blocking(results.row(workload, method), once, count);
    };
    const auto prepare = [](sandbox_host& host, const std::string& script) {
        auto box = host.get(host.runner.async_open(as_root()));
        host.run_in(box, script);
        return box;
    };
    const exec_container container{as_root()};
    container.run(install_into("/opt"));
    auto docker_box = prepare(on_docker, install_into("/opt"));
    auto& by_commit = results.row(workload, "docker commit");
    double most_disk = 0;
    for (std::size_t round = 0; round < rounds; ++round) {
        auto box = prepare(on_oci, install_into("/opt"));
        branch(on_oci, box, "oci, the first fork", 1);
        branch(on_oci, box, "oci", 20);
        const auto before = mebibytes_in_store();
        on_oci.run_in(box, change);
        auto kept = on_oci.get(box.async_fork());
        most_disk = std::max(most_disk, mebibytes_in_store() - before);
        on_oci.run_and_close(std::move(kept), check);
        on_oci.get(box.async_close());

        box = prepare(on_oci, install_into("~/.local") + "; ln -s ~/.local/1 /opt");
        branch(on_oci, box, "oci, with the files in the home folder", 3);
        on_oci.get(box.async_close());

        branch(on_docker, docker_box, "docker-api", 1);
        const auto image = "cofferdam-benchmark:" + random_name();
        const auto commit = [&] {
            container.run(change);
            docker({"commit", container.name(), image});
            exec_container{as_root().image(image)}.run(check);
        };
        repeat_blocking(by_commit, commit, 1);
        docker({"rmi", image});
    }
    results.expect_at_most("a fork with one change, oci / the same by docker commit",
                           results.row(workload, "oci").p50() / by_commit.p50(), 0.1);
    results.expect_at_most("the disk that such a fork takes, in MiB", most_disk, 1);
}

} // namespace

void measure_new_containers(report& results, std::size_t rounds) {
    measure_start_rate(results, rounds);
    measure_sandbox_life(results, rounds);
    measure_whole_program(results, rounds);
    measure_forks(results, rounds);
}

} // namespace bench
