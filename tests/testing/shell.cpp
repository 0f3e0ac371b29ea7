#include "testing/shell.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <sys/wait.h>
#include <unistd.h>

namespace testing {

folder::folder(const std::string& prefix) : path_(std::filesystem::temp_directory_path() / (prefix + "XXXXXX")) {
    REQUIRE(::mkdtemp(path_.data()) != nullptr);
    if (::getuid() == 0) {
        REQUIRE(::chown(path_.c_str(), 1000, 1000) == 0);
    }
}

folder::~folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

std::string folder::write(const std::string& name, const std::string& content) const {
    auto file = *this / name;
    std::ofstream{file} << content;
    std::filesystem::permissions(file, std::filesystem::perms{0755});
    return file;
}

std::string folder::read(const std::string& name) const {
    std::ostringstream content;
    content << std::ifstream{*this / name}.rdbuf();
    return content.str();
}

shell_result shell(const std::string& script, const std::string& input) {
    const folder work;
    work.write(".in", input);
    work.write(".script", "PATH='" PROGRAM_FOLDER "':$PATH ENGINE=" + engine_name() + R"sh(
        eventually() { for _ in {1..300}; do "$@" && return; sleep 0.1; done; echo "never: $*" >&2; return 1; }
        if ((EUID)); then STORE=${XDG_DATA_HOME:-~/.local/share}/cofferdam/oci; else STORE=/var/lib/cofferdam/oci; fi
        STORE=${COFFERDAM_IMAGE_STORE:-$STORE}
        containers_of() {
            if [[ $ENGINE == oci ]]; then
                { grep -Hso '"cofferdam.owner":"[^"]*' "$STORE"/work/*/config.json || :; } |
                    sed -E 's|.*/([^/]*)/config.json:|\1 |'
            elif [[ $ENGINE == kubernetes ]]; then
                kubectl get pods --no-headers -o 'custom-columns=:metadata.name,:metadata.annotations.cofferdam\.owner'
            else
                docker ps --all --filter label=cofferdam.owner --format '{{.Names}} {{.Label "cofferdam.owner"}}'
            fi | awk -v pid=":$1:" 'index($2, pid) { print $1 }'
        }
        guest_of() {
            if [[ $ENGINE != oci ]]; then docker inspect --format '{{.State.Pid}}' "$1"; return; fi
            jq '.pid // .init_process_pid' "$STORE/work/$1/state/$1"/stat*
        }
        signal_container() {
            if [[ $ENGINE == oci ]]; then kill -s "$1" "$(guest_of "$2")"; else docker kill --signal "$1" "$2"; fi
        }
        end_container() { if [[ $ENGINE == kubernetes ]]; then kubectl delete pod "$1"; else signal_container KILL "$1"; fi; }
        pause_container() {
            if [[ $ENGINE != oci ]]; then docker pause "$1"; return; fi
            echo FROZEN >"/sys/fs/cgroup/freezer/$1/freezer.state" || signal_container STOP "$1"
        }
        describe_container() { if [[ $ENGINE == oci ]]; then cat "$STORE/work/$1/config.json"; else docker inspect "$1"; fi; }
        offer_image() { [[ $ENGINE != oci ]] || cofferdam image import --engine oci "$1" >&2; }
        withdraw_image() { [[ $ENGINE != oci ]] || cofferdam image remove --engine oci "$1" >&2; }
        as_root() { if ((EUID)); then sudo "$@"; else "$@"; fi; }
        none_left() { [[ -z $(containers_of "$1") ]]; }
    )sh" + script);
    // NOLINTNEXTLINE(bugprone-command-processor): running a shell is the purpose.
    const int status = std::system(("cd '" + work.path() + "' && bash .script <.in >.out 2>.err").c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, work.read(".out"), work.read(".err")};
}

std::string output_of(const std::string& script) {
    const auto done = shell(script);
    REQUIRE_MESSAGE(done.code == 0, script, "\n", done.out, done.err);
    return done.out;
}

std::string engine_name() {
    const char* name = std::getenv("COFFERDAM_TEST_ENGINE");
    return name != nullptr ? name : "docker-cli";
}

} // namespace testing
