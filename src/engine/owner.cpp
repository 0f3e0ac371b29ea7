#include "engine/owner.hpp"

#include "base/background.hpp"
#include "base/text.hpp"

#include <cerrno>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <sstream>
#include <vector>

#include <sys/stat.h>
#include <unistd.h>

namespace cofferdam {
namespace {

/// The fields of /proc/PID/stat that identify a process.
struct process_record {
    pid_t pid = 0;
    bool ended = false;
    std::string start_time;
};

std::optional<process_record> read_process(const std::string& pid) {
    std::string line;
    std::getline(std::ifstream{"/proc/" + pid + "/stat"}, line, '\0');
    // The line is "pid (name) state ...", where the name may hold anything.
    const auto name_end = line.rfind(')');
    if (name_end == std::string::npos) {
        return std::nullopt;
    }
    std::istringstream rest{line.substr(name_end + 1)};
    std::vector<std::string> fields{std::istream_iterator<std::string>{rest}, {}};
    if (fields.size() < 20) {
        return std::nullopt;
    }
    // A zombie with other threads is a live process whose first thread has exited.
    return process_record{std::stoi(line), fields[0] == "Z" && fields[17] == "1", fields[19]};
}

std::string namespace_number(const std::string& kind) {
    struct stat status{};
    ::stat(("/proc/self/ns/" + kind).c_str(), &status);
    return std::to_string(status.st_ino);
}

template <class Number>
std::optional<Number> to_number(std::string_view text) {
    Number number{};
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    return parsed.ec == std::errc{} && parsed.ptr == text.data() + text.size() ? std::optional{number} : std::nullopt;
}

/// Returns whether `process`, which is "PID:START_TIME", has certainly ended.
bool is_dead_process(std::string_view process) {
    const auto colon = process.find(':');
    const auto pid = to_number<pid_t>(process.substr(0, colon));
    if (colon == std::string_view::npos || !pid || *pid <= 0) {
        return false;
    }
    // /proc may hide other users' processes; signal 0 does not.
    if (::kill(*pid, 0) != 0 && errno == ESRCH) {
        return true;
    }
    const auto record = read_process(std::to_string(*pid));
    return record && (record->ended || record->start_time != process.substr(colon + 1));
}

} // namespace

container_identity new_identity(const std::string& owner) {
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch());
    return {"cofferdam-" + random_name(), owner, std::to_string(now.count())};
}

std::string read_boot_id() {
    std::string id;
    std::ifstream{"/proc/sys/kernel/random/boot_id"} >> id;
    return id;
}

std::string this_owner() {
    const auto boot = read_boot_id();
    const auto self = read_process("self");
    // With no /proc, or that of another namespace, this process shares its scope with nobody.
    if (boot.empty() || !self || self->pid != ::getpid()) {
        return random_name() + ":0:0";
    }
    return boot + '.' + namespace_number("pid") + '.' + namespace_number("time") + ':' + std::to_string(self->pid) +
           ':' + self->start_time;
}

bool is_leftover(const listed_container& listed, std::string_view current_owner,
                 std::chrono::system_clock::time_point now) {
    const std::string_view owner = listed.identity.owner;
    const auto scope = current_owner.substr(0, current_owner.find(':') + 1);
    if (owner.starts_with(scope)) {
        return is_dead_process(owner.substr(scope.size()));
    }
    const auto created = to_number<std::int64_t>(listed.identity.created);
    const auto an_hour_ago = std::chrono::floor<std::chrono::seconds>(now.time_since_epoch() - std::chrono::hours{1});
    const bool stopped = listed.state == "created" || listed.state == "exited" || listed.state == "dead";
    return stopped && created && *created < an_hour_ago.count();
}

awaitable<std::vector<std::string>> leftovers_among(std::vector<listed_container> containers,
                                                    std::string current_owner) {
    std::vector<std::string> names;
    const std::function<void()> look_up_owners = [&] {
        for (const auto& listed : containers) {
            if (is_leftover(listed, current_owner, std::chrono::system_clock::now())) {
                names.push_back(listed.identity.name);
            }
        }
    };
    co_await offload(look_up_owners);
    co_return names;
}

} // namespace cofferdam
