// Compares stored workspaces with git.

#include "baselines.hpp"
#include "harness.hpp"
#include "sqlite/connection.hpp"
#include "workspace/workspace_lock.hpp"

#include <cofferdam/sqlite_store.hpp>

#include <fstream>
#include <thread>

namespace bench {
namespace {

using namespace cofferdam;
namespace fs = std::filesystem;

std::string path_of(std::size_t file) {
    return "module" + std::to_string(file / 500) + "/part" + std::to_string(file / 25) + "/file" + std::to_string(file);
}

void write_file(const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream{path} << text << std::string(4096, '.');
}

/// Does all that a run does for its stored workspace, and times it. The time that `make_change` takes is left out.
awaitable<void> check_out_and_sync(std::shared_ptr<workspaces> manager, std::function<void()> make_change,
                                   series* samples) {
    operation op{co_await asio::this_coro::executor};
    auto start = clock::now();
    std::optional<workspace::workspace_lock> workspace_lock{std::in_place, detail::workspaces_impl::of(*manager), "a",
                                                            op};
    co_await workspace_lock->acquire(op, never);
    co_await workspace_lock->check_out(true);
    const auto checkout_ms = milliseconds_since(start);
    make_change();
    start = clock::now();
    const auto report = co_await workspace_lock->sync(true);
    workspace_lock.reset();
    if (samples != nullptr) {
        samples->milliseconds.push_back(checkout_ms + milliseconds_since(start));
    }
    if (!report.error.empty() || (samples != nullptr && report.modified.size() != 1)) {
        throw std::runtime_error{"the sync did not find one change. " + report.error};
    }
}

void measure_tree(report& results, std::size_t rounds, std::size_t count, const std::string& workload) {
    const scratch_folder scratch;
    benchmark_runner host{{}};
    const auto file_store = open_sqlite_store(scratch.path / "store");
    const auto open_workspaces = [&] {
        return std::make_shared<workspaces>(host.context.get_executor(), file_store, scratch.path / "folders");
    };
    const auto stored_workspaces = open_workspaces();
    const auto tree = stored_workspaces->folder_of("a");
    const auto run = [&](std::shared_ptr<workspaces> manager, std::function<void()> make_change, series* samples) {
        std::optional<failure> error;
        spawn(host.context.get_executor(), check_out_and_sync(std::move(manager), std::move(make_change), samples),
              [&](const failure& cause) { error = cause; });
        host.run_until_idle();
        if (error) {
            throw std::runtime_error{error->what()};
        }
    };
    run(
        stored_workspaces,
        [&] {
            for (std::size_t file = 0; file < count; ++file) {
                write_file(tree / path_of(file), std::to_string(file));
            }
        },
        nullptr);

    // Git rereads every file that was modified in the same second as its index was written, so let that second pass.
    std::this_thread::sleep_for(std::chrono::milliseconds{1100});
    const auto git = "git --git-dir=" + (scratch.path / "git").native() + " --work-tree=" + tree.native();
    run_on_host(git + " init -q && " + git + " add -A && " + git +
                " -c gc.auto=0 -c user.name=a -c user.email=a commit -qm a && sync");

    std::size_t edits = 0;
    const auto make_change = [&] { write_file(tree / path_of(count / 2), "edit " + std::to_string(++edits)); };
    auto& warm = results.row(workload, "check out and sync");
    auto& cold = results.row(workload, "check out and sync, index not in memory");
    auto& status = results.row(workload, "git status");
    for (std::size_t round = 0; round < 4 * rounds; ++round) {
        run(open_workspaces(), make_change, &cold);
        run(stored_workspaces, make_change, nullptr);
        run(stored_workspaces, make_change, &warm);
        repeat_blocking(
            status,
            [&] {
                run_program({"git", "--git-dir", scratch.path / "git", "--work-tree", tree, "status", "--porcelain"});
            },
            1);
    }
    results.expect_at_most(workload + ": check out and sync / git status", warm.p50() / status.p50(), 2);

    const auto stored_bytes = [&] {
        return static_cast<double>(
            sqlite::connection{scratch.path / "store"}.query_number("SELECT sum(length(bytes)) FROM contents"));
    };
    const auto bytes_before_forks = stored_bytes();
    std::size_t forks = 0;
    repeat_blocking(
        results.row(workload, "fork"),
        [&] {
            stored_workspaces->async_fork("a", "", std::to_string(++forks),
                                          [](error_code error, const workspace_report& report) {
                                              if (error) {
                                                  throw std::runtime_error{report.error};
                                              }
                                          });
            host.run_until_idle();
        },
        4 * rounds);
    results.expect_at_most(workload + ": bytes of content that forks add", stored_bytes() - bytes_before_forks, 0);
}

} // namespace

void measure_workspaces(report& results, std::size_t rounds) {
    measure_tree(results, rounds, 1'000, "1,000 files, one changed");
    measure_tree(results, rounds, 10'000, "10,000 files, one changed");
}

} // namespace bench
