#include "testing/trees.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <sstream>

#include <sys/inotify.h>
#include <sys/stat.h>

namespace testing {
namespace {

namespace fs = std::filesystem;
using cofferdam::store;
using step_listener = std::function<void(std::string_view)>;

std::string seeded_bytes(std::mt19937& random, std::size_t size) {
    std::string bytes(size, '\0');
    std::ranges::generate(bytes, [&] { return static_cast<char>(random()); });
    return bytes;
}

void create_random_entry(const fs::path& path, std::mt19937& random, const std::string& outside) {
    fs::remove_all(path);
    switch (random() % 8) {
    case 0:
        fs::create_symlink(std::array<std::string, 4>{outside, outside + "/canary", "..", "\xff?"}.at(random() % 4),
                           path);
        break;
    case 1:
        REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
        break;
    case 2:
    case 3:
    case 4:
        fs::create_directory(path);
        break;
    default:
        std::ofstream{path} << seeded_bytes(random, random() % 30 == 0 ? 600'000 : random() % 4);
    }
}

/// Reports each step of a transaction to a listener.
class observed_transaction final : public store::transaction {
public:
    observed_transaction(std::unique_ptr<transaction> inner, step_listener on_step)
        : inner_(std::move(inner)), on_step_(std::move(on_step)) {}

    bool has_content(const std::string& hash) override { return on_step_("has_content"), inner_->has_content(hash); }
    void add_content(const std::string& hash, const std::function<std::string_view()>& next_part) override {
        inner_->add_content(hash, [&] { return on_step_("add_content"), next_part(); });
    }
    void put(const std::string& path, const store::entry& value) override { on_step_("put"), inner_->put(path, value); }
    void erase(const std::string& path) override { on_step_("erase"), inner_->erase(path); }
    std::string commit() override {
        on_step_("commit");
        auto revision = inner_->commit();
        on_step_("committed");
        return revision;
    }

private:
    std::unique_ptr<transaction> inner_;
    step_listener on_step_;
};

/// Reports the calls that a run makes to a store to a listener.
class observed_store final : public store {
public:
    observed_store(std::shared_ptr<store> inner, step_listener on_step)
        : inner_(std::move(inner)), on_step_(std::move(on_step)) {}

    std::string id() override { return inner_->id(); }
    std::unique_ptr<lock> lock_for(const std::string& tenant) override {
        return on_step_("lock_for"), inner_->lock_for(tenant);
    }
    std::string revision(const name& tree_name) override { return on_step_("revision"), inner_->revision(tree_name); }
    std::uint64_t restores(const std::string& tenant) override { return inner_->restores(tenant); }
    tree list(const name& tree_name) override { return on_step_("list"), inner_->list(tree_name); }
    std::vector<summary> catalogue() override { return inner_->catalogue(); }
    void read_content(const std::string& hash, const std::function<void(std::string_view)>& on_part) override {
        inner_->read_content(hash, [&](std::string_view part) { on_step_("read_content"), on_part(part); });
    }
    std::unique_ptr<transaction> begin(const std::string& tenant, const std::string& base_revision) override {
        on_step_("begin");
        return std::make_unique<observed_transaction>(inner_->begin(tenant, base_revision), on_step_);
    }
    void copy(const name& from, const name& to) override { inner_->copy(from, to); }
    void remove(const name& tree_name) override { inner_->remove(tree_name); }
    std::uint64_t collect_garbage() override { return inner_->collect_garbage(); }

private:
    std::shared_ptr<store> inner_;
    step_listener on_step_;
};

} // namespace

tree_contents read_tree(const std::string& folder) {
    tree_contents entries;
    for (const auto& entry : fs::recursive_directory_iterator{folder}) {
        const auto path = entry.path().native().substr(folder.size() + 1);
        const auto status = entry.symlink_status();
        if (fs::is_symlink(status)) {
            entries[path] = "link " + fs::read_symlink(entry).native();
        } else if (fs::is_directory(status)) {
            entries[path] = "folder";
        } else if (fs::is_regular_file(status)) {
            std::ostringstream content;
            content << std::ifstream{entry.path()}.rdbuf();
            const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
            entries[path] = (executable ? "executable " : "file ") + content.str();
        }
    }
    return entries;
}

void edit_at_random(const std::string& folder, std::mt19937& random, const std::string& outside) {
    const std::array<std::string, 10> names{"a",  "a b",      "a.b",     "canary", "-rf",
                                            "\n", "\xff\xfe", "é\\'\"*", "...",    std::string(255, 'n')};
    for (auto edits = 1 + (random() % 8); edits > 0; --edits) {
        fs::path path = folder;
        for (int depth = 0;
             depth < 6 && fs::is_directory(fs::symlink_status(path)) && (depth == 0 || random() % 6 != 0); ++depth) {
            path /= names.at(random() % names.size());
        }
        const auto choice = random() % 6;
        const bool is_file = fs::is_regular_file(fs::symlink_status(path));
        if (choice == 0) {
            fs::remove_all(path);
        } else if (choice == 1 && is_file) {
            fs::permissions(path, fs::status(path).permissions() ^ fs::perms::owner_exec);
        } else if (choice == 2 && is_file) {
            const auto time = fs::last_write_time(path);
            const auto bytes = seeded_bytes(random, fs::file_size(path));
            std::ofstream{path} << bytes;
            fs::last_write_time(path, time);
        } else if (choice == 3) {
            std::error_code ignored;
            fs::rename(path, fs::path{folder} / names.at(random() % names.size()), ignored);
        } else {
            create_random_entry(path, random, outside);
        }
    }
}

access_watcher::access_watcher(const std::string& folder) : watcher_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    REQUIRE(::inotify_add_watch(watcher_.get(), folder.c_str(), IN_ALL_EVENTS) >= 0);
}

std::string access_watcher::touched() {
    std::set<std::string> names;
    alignas(inotify_event) std::array<char, 4096> block{};
    for (ssize_t size = 0; (size = ::read(watcher_.get(), block.data(), block.size())) > 0;) {
        for (const char* at = block.data(); at < block.data() + size;) {
            const auto* event = reinterpret_cast<const inotify_event*>(at);
            names.emplace(event->len > 0 ? at + sizeof *event : ".");
            at += sizeof *event + event->len;
        }
    }
    return cofferdam::join(names);
}

std::shared_ptr<store> observe_store(std::shared_ptr<store> inner, step_listener on_step) {
    return std::make_shared<observed_store>(std::move(inner), std::move(on_step));
}

} // namespace testing
