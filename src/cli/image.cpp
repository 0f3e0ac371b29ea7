// cofferdam image

#include "base/embed.hpp"
#include "base/text.hpp"
#include "cli/application.hpp"
#include "cli/commands.hpp"
#include "engine/child_process.hpp"
#include "engine/docker/image_build.hpp"
#include "engine/guest_files.hpp"
#include "posix/c_strings.hpp"

#include <boost/asio/as_tuple.hpp>

#include <iostream>
#include <system_error>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

// Embedded, so that an installed program needs no other file.
COFFERDAM_EMBED(cofferdam_guest_dockerfile, COFFERDAM_DOCKER_FOLDER "/guest/Dockerfile")

namespace cofferdam::cli {
namespace {

/// With the program's own streams and process group, so that the user sees the build and can interrupt it.
bool run_in_foreground(std::vector<std::string> words) {
    const auto argv = pointers_to(words);
    pid_t pid = 0;
    if (const int error = ::posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), environ); error != 0) {
        throw std::system_error{error, std::generic_category(), "cannot run " + words[0]};
    }
    int status = -1;
    return ::waitpid(pid, &status, 0) == pid && status == 0;
}

void require_engine(options settings) {
    settings.engine = engine_kind::docker_cli;
    asio::io_context context;
    runner prober{context.get_executor(), policy::allow_all(), std::move(settings)};
    prober.async_probe(probe_mode::cached, [](error_code error, const engine_info& info) {
        if (error) {
            throw std::runtime_error{info.error};
        }
    });
    context.run();
}

awaitable<int> check_tools(application& app, std::string image) {
    int code = 0;
    for (const char* tool : {"node", "python3", "rg", "jq"}) {
        const auto [error, outcome] =
            co_await app.runner().async_run(request::argv({tool, "--version"}).image(image).isolation(isolation::reuse),
                                            asio::as_tuple(asio::use_awaitable));
        if (error) {
            throw std::runtime_error{outcome.error.empty() ? error.message() : outcome.error};
        }
        if (outcome.succeeded()) {
            std::cout << tool << ": " << one_line(outcome.out.data.substr(0, outcome.out.data.find('\n'))) << '\n';
        } else {
            say(std::string{tool} + " does not work in " + image + ": " + one_line(outcome.err.data));
            code = 1;
        }
    }
    co_return code;
}

std::pair<program, std::string> guest_build(const std::string& client, const std::string& name) {
    return {{{client, "build", "--quiet", "--tag=" + name, "-"}, {}, {}},
            make_archive({{"Dockerfile", cofferdam_guest_dockerfile()}, {"guest", guest_program()}})};
}

awaitable<int> build_guest(application& app, const options& settings) {
    const auto name = guest_image(settings.kubernetes.guest_repository);
    const auto [build, context] = guest_build(settings.docker_program, name);
    co_await ask_program(build, after(std::chrono::minutes{5}), context);
    co_return co_await app.write(STDOUT_FILENO, name + '\n');
}

} // namespace

int build_guest_image(const invocation& given) {
    application app{given};
    app.run(build_guest(app, given.runner));
}

int build_image(const invocation& given) {
    require_engine(given.runner);
    if (!run_in_foreground(image_build_command(given.runner, given.asked.image, given.base_image))) {
        throw std::runtime_error{"the image " + quote(given.asked.image) + " was not built"};
    }
    return check_image(given);
}

int check_image(const invocation& given) {
    application app{given};
    app.run(check_tools(app, given.asked.image));
}

} // namespace cofferdam::cli
