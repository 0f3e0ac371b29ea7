// Stored workspaces beside git.

#include "baselines.hpp"
#include "harness.hpp"
#include "sqlite/connection.hpp"
#include "workspace/turn.hpp"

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

void write(const fs::path& path, const std::string& text) {
    fs::create_directories(path.parent_path());
    std::ofstream{path} << text << std::string(4096, '.');
}

/// All that a run does for its stored workspace. The time of `change` is left out.
awaitable<void> cycle(std::shared_ptr<workspaces> all, std::function<void()> change, series* into) {
    operation op{co_await asio::this_coro::executor};
    auto start = clock::now();
    std::optional<workspace::turn> mine{std::in_place, detail::depot::of(*all), "a", op};
    co_await mine->take(op, clock::time_point::max());
    co_await mine->hydrate(true);
    const auto before = milliseconds_since(start);
    change();
    start = clock::now();
    const auto report = co_await mine->sync(true);
    mine.reset();
    if (into != nullptr) {
        into->milliseconds.push_back(before + milliseconds_since(start));
    }
    if (!report.error.empty() || (into != nullptr && report.modified.size() != 1)) {
        throw std::runtime_error{"the sync did not find one change. " + report.error};
    }
}

void measure_tree(report& all, std::size_t rounds, std::size_t count, const std::string& work) {
    const scratch_folder base;
    subject one{{}};
    const auto kept = open_sqlite_store(base.path / "store");
    const auto open = [&] {
        return std::make_shared<workspaces>(one.context.get_executor(), kept, base.path / "folders");
    };
    const auto files = open();
    const auto tree = files->folder_of("a");
    const auto run = [&](std::shared_ptr<workspaces> through, std::function<void()> change, series* into) {
        spawn(one.context.get_executor(), cycle(std::move(through), std::move(change), into));
        one.drive();
    };
    run(
        files,
        [&] {
            for (std::size_t file = 0; file < count; ++file) {
                write(tree / path_of(file), std::to_string(file));
            }
        },
        nullptr);

    // Git reads again every file of the second in which its index was written.
    std::this_thread::sleep_for(std::chrono::milliseconds{1100});
    const auto git = "git --git-dir=" + (base.path / "git").native() + " --work-tree=" + tree.native();
    run_on_host(git + " init -q && " + git + " add -A && " + git +
                " -c gc.auto=0 -c user.name=a -c user.email=a commit -qm a && sync");

    std::size_t edits = 0;
    const auto change = [&] { write(tree / path_of(count / 2), "edit " + std::to_string(++edits)); };
    auto& warm = all.of(work, "hydrate and sync");
    auto& cold = all.of(work, "hydrate and sync, index not in memory");
    auto& status = all.of(work, "git status");
    for (std::size_t round = 0; round < 4 * rounds; ++round) {
        run(open(), change, &cold);
        run(files, change, nullptr);
        run(files, change, &warm);
        repeat_blocking(
            status,
            [&] { run_program({"git", "--git-dir", base.path / "git", "--work-tree", tree, "status", "--porcelain"}); },
            1);
    }
    all.at_most(work + ": hydrate and sync / git status", warm.p50() / status.p50(), 2);

    const auto stored_bytes = [&] {
        return static_cast<double>(
            sqlite::connection{base.path / "store"}.number("SELECT sum(length(bytes)) FROM contents"));
    };
    const auto before = stored_bytes();
    std::size_t forks = 0;
    repeat_blocking(
        all.of(work, "fork"),
        [&] {
            files->async_fork("a", "", std::to_string(++forks), [](error_code error, const workspace_report& report) {
                if (error) {
                    throw std::runtime_error{report.error};
                }
            });
            one.drive();
        },
        4 * rounds);
    all.at_most(work + ": bytes of content that forks add", stored_bytes() - before, 0);
}

} // namespace

void measure_workspaces(report& all, std::size_t rounds) {
    measure_tree(all, rounds, 1'000, "1,000 files, one changed");
    measure_tree(all, rounds, 10'000, "10,000 files, one changed");
}

} // namespace bench
