// cofferdam image

#include "base/text.hpp"
#include "cli/application.hpp"
#include "engine/child_process.hpp"
#include "engine/docker/image_build.hpp"
#include "engine/embedded_files.hpp"
#include "engine/guest_files.hpp"
#include "posix/c_strings.hpp"
#include "request/setting.hpp"

#include <iostream>
#include <system_error>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cofferdam::cli {
namespace {

/// Runs a program with this process's streams and process group, so that the user sees the build and can interrupt it.
/// Returns whether it succeeded.
bool run_in_foreground(std::vector<std::string> command) {
    const auto argv = pointers_to(command);
    pid_t pid = 0;
    if (const int error = ::posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), environ); error != 0) {
        throw std::system_error{error, std::generic_category(), "cannot run " + command[0]};
    }
    int status = -1;
    return ::waitpid(pid, &status, 0) == pid && status == 0;
}

void require_engine(options runner_options) {
    runner_options.engine = engine_kind::docker_cli;
    asio::io_context context;
    runner probing_runner{context.get_executor(), policy::allow_all(), std::move(runner_options)};
    probing_runner.async_probe(probe_mode::cached, [](error_code error, const engine_info& info) {
        if (error) {
            throw std::runtime_error{info.error};
        }
    });
    context.run();
}

std::string image_of(const invocation& args) {
    const auto& settings = args.settings();
    return args.data_image && !is_set(settings, settings.image) ? "cofferdam-data:latest" : settings.image;
}

/// Returns the name of each thing that the image should have, and the command that prints its version.
std::vector<std::pair<std::string, request>> version_commands(const invocation& args) {
    std::vector<std::pair<std::string, request>> commands;
    for (const char* tool : {"node", "python3", "rg", "jq"}) {
        commands.emplace_back(tool, request::argv({tool, "--version"}));
    }
    for (const std::string package : {"numpy", "pandas", "matplotlib"}) {
        if (args.data_image) {
            commands.emplace_back(
                package, request::argv({"python3", "-c", "import " + package + " as p; print(p.__version__)"}));
        }
    }
    return commands;
}

awaitable<int> check_tools(application& app, const invocation& args) {
    const auto image = image_of(args);
    // Node comes from the default base, so an image that is built on another need not have it.
    const bool needs_node = args.base_image.empty();
    int code = 0;
    for (auto& [tool, command] : version_commands(args)) {
        command.image(image).isolation(isolation::reuse);
        const auto [error, outcome] = co_await app.runner().async_run(command, with_error);
        if (error) {
            throw std::runtime_error{outcome.error.empty() ? error.message() : outcome.error};
        }
        if (outcome.succeeded()) {
            std::cout << tool << ": " << one_line(outcome.out.data.substr(0, outcome.out.data.find('\n'))) << '\n';
        } else if (needs_node || tool != "node") {
            print_message(std::string{tool}.append(" does not work in ").append(image) + ": " +
                          one_line(outcome.err.data));
            code = 1;
        }
    }
    co_return code;
}

std::pair<program, std::string> guest_build(const std::string& client, const std::string& name) {
    return {{{client, "build", "--quiet", "--tag=" + name, "-"}, {}, {}},
            make_archive({{"Dockerfile", guest_dockerfile()}, {"guest", guest_program()}})};
}

awaitable<int> build_guest(application& app, const options& runner_options) {
    const auto name = guest_image(runner_options.kubernetes.guest_repository);
    const auto [build, context] = guest_build(runner_options.docker_program, name);
    co_await run_program(build, after(std::chrono::minutes{5}), context);
    co_return co_await app.write(STDOUT_FILENO, name + '\n');
}

/// Awaits an operation on an image, and prints the id that it reports, if any.
awaitable<int> print_image_id(application& app, awaitable<std::tuple<error_code, image_report>> work) {
    const auto [error, report] = co_await std::move(work);
    if (error) {
        throw std::runtime_error{report.error};
    }
    const auto line = report.id.empty() ? "" : report.id + '\n';
    co_return co_await app.write(STDOUT_FILENO, line);
}

/// The oci engine has no builder, and takes the image from Docker or Podman.
awaitable<int> import_and_check(application& app, const invocation& args) {
    const auto image = image_of(args);
    const auto [error, report] = co_await app.runner().async_import_image(image_source::engine(image), with_error);
    if (error) {
        throw std::runtime_error{report.error};
    }
    co_return co_await check_tools(app, args);
}

} // namespace

int pull_image(const invocation& args) {
    application app{args};
    app.run(print_image_id(app, app.runner().async_pull_image(args.operand, with_error)));
}

int import_image(const invocation& args) {
    if (args.archive.empty() && (args.operand.empty() || args.operand.ends_with(".tar") ||
                                 args.operand.starts_with('/') || args.operand.starts_with('.'))) {
        throw std::invalid_argument{"give the name of an image that Docker or Podman has, or --archive FILE"};
    }
    application app{args};
    auto source =
        args.archive.empty() ? image_source::engine(args.operand) : image_source::file(args.archive, args.operand);
    app.run(print_image_id(app, app.runner().async_import_image(std::move(source), with_error)));
}

int remove_image(const invocation& args) {
    application app{args};
    app.run(print_image_id(app, app.runner().async_remove_image(args.operand, with_error)));
}

int build_guest_image(const invocation& args) {
    application app{args};
    app.run(build_guest(app, args.runner_options));
}

int build_image(const invocation& args) {
    require_engine(args.runner_options);
    const auto image = image_of(args);
    const auto further_steps = args.data_image ? data_dockerfile() : "";
    if (!run_in_foreground(image_build_command(args.runner_options, image, args.base_image, further_steps))) {
        throw std::runtime_error{"the image " + quote(image) + " was not built"};
    }
    if (args.runner_options.engine != engine_kind::oci) {
        return check_image(args);
    }
    application app{args};
    app.run(import_and_check(app, args));
}

int check_image(const invocation& args) {
    application app{args};
    app.run(check_tools(app, args));
}

} // namespace cofferdam::cli
