#include "engine/docker/image_build.hpp"

#include "base/text.hpp"
#include "engine/child_process.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/embedded_files.hpp"

#include <csignal>

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

/// The process of an image build, and how it has ended.
struct running_build {
    running_build(const executor& strand, const program& command) : process(strand, command) {}

    child_process process;
    process_exit exit;
};

awaitable<void> await_build_exit(std::shared_ptr<running_build> build) {
    build->exit = co_await build->process.finish(after(2h), true);
}

} // namespace

std::vector<std::string> image_build_command(const options& config, const std::string& name, const std::string& base,
                                             std::string_view further_steps) {
    std::vector<std::string> argv{"env"};
    if (const auto address = docker_address(config); !address.empty()) {
        argv.push_back("DOCKER_HOST=" + address);
    } else if (config.engine == engine_kind::docker_api) {
        // The docker-api engine does not follow the client's context.
        argv.push_back("DOCKER_HOST=unix://" + std::string{default_docker_socket});
    }
    argv.insert(argv.end(), {"bash", "-c", std::string{sandbox_build_script()}, "build.sh", config.docker_program, name,
                             base, std::string{sandbox_dockerfile()}.append(further_steps)});
    return argv;
}

awaitable<void> run_image_build(operation& op, std::vector<std::string> command, std::string& log) {
    program pipeline;
    // The pipeline prints "built" if it succeeds, because a host that ignores SIGCHLD gets no exit status.
    pipeline.argv = {
        "bash", "-o", "pipefail", "-c", R"("$@" 2>&1 </dev/null | (trap '' TERM; exec tail -c 1M) && printf built >&2)",
        "bash"};
    pipeline.argv.insert(pipeline.argv.end(), command.begin(), command.end());
    const auto build = std::make_shared<running_build>(op.strand(), pipeline);
    const background_task task{op.strand(), await_build_exit(build)};
    co_await wait_until(task.changes(), op.changes(), [&] { return task.done() || op.cancelled(); });
    if (!task.done()) {
        // SIGTERM comes first, so that a bootstrap can unmount its folder.
        build->process.signal(SIGTERM);
        co_await wait_until(task.changes(), [&] { return task.done(); }, after(10s));
        build->process.signal(SIGKILL);
    }
    co_await task.join();
    log = std::move(build->exit.output);
    if (!build->exit.errors.ends_with("built")) {
        op.throw_if_cancelled();
        const auto lines = std::string_view{log}.substr(0, log.find_last_not_of('\n') + 1);
        throw failure{errc::build_failed,
                      "the image was not built: " +
                          (build->exit.timed_out ? "it took over 2 h" : one_line(lines.substr(lines.rfind('\n') + 1)))};
    }
}

} // namespace cofferdam
