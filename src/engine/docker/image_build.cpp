#include "engine/docker/image_build.hpp"

#include "base/embed.hpp"
#include "base/text.hpp"
#include "engine/child_process.hpp"
#include "engine/docker/docker_engine.hpp"

#include <csignal>

COFFERDAM_EMBED(cofferdam_dockerfile, COFFERDAM_DOCKER_FOLDER "/sandbox/Dockerfile")
COFFERDAM_EMBED(cofferdam_build_script, COFFERDAM_DOCKER_FOLDER "/sandbox/build.sh")

namespace cofferdam {
namespace {

using namespace std::chrono_literals;

struct build {
    build(const executor& strand, const program& what) : process(strand, what) {}

    child process;
    std::optional<child::exit> exit;
};

awaitable<void> await_exit(std::shared_ptr<build> one, shared_event wake) {
    one->exit = co_await one->process.finish(after(2h), true);
    wake->notify();
}

} // namespace

std::vector<std::string> image_build_command(const options& settings, const std::string& name,
                                             const std::string& base) {
    std::vector<std::string> words{"env"};
    if (const auto address = docker_address(settings); !address.empty()) {
        words.push_back("DOCKER_HOST=" + address);
    } else if (settings.engine == engine_kind::docker_api) {
        // That engine does not follow the client's context.
        words.push_back("DOCKER_HOST=unix://" + std::string{default_docker_socket});
    }
    words.insert(words.end(), {"bash", "-c", std::string{cofferdam_build_script()}, "build.sh", settings.docker_program,
                               name, base, std::string{cofferdam_dockerfile()}});
    return words;
}

awaitable<void> run_image_build(operation& op, std::vector<std::string> command, std::string& log) {
    program joined;
    // It says so if it succeeds: a host that ignores SIGCHLD gets no exit status.
    joined.argv = {
        "bash", "-o", "pipefail", "-c", R"("$@" 2>&1 </dev/null | (trap '' TERM; exec tail -c 1M) && printf built >&2)",
        "bash"};
    joined.argv.insert(joined.argv.end(), command.begin(), command.end());
    const auto one = std::make_shared<build>(op.strand(), joined);
    spawn(op.strand(), await_exit(one, op.wake()));
    while (!one->exit && !op.cancelled()) {
        co_await op.wake()->wait();
    }
    // Gently at first, so that a bootstrap can unmount its folder.
    for (int signal = SIGTERM; !one->exit; signal = SIGKILL) {
        one->process.signal(signal);
        for (const auto deadline = after(10s); !one->exit && clock::now() < deadline;) {
            co_await op.wake()->wait(deadline);
        }
    }
    log = std::move(one->exit->output);
    if (!one->exit->errors.ends_with("built")) {
        op.throw_if_cancelled();
        const auto lines = std::string_view{log}.substr(0, log.find_last_not_of('\n') + 1);
        throw failure{errc::build_failed,
                      "the image was not built: " +
                          (one->exit->timed_out ? "it took over 2 h" : one_line(lines.substr(lines.rfind('\n') + 1)))};
    }
}

} // namespace cofferdam
