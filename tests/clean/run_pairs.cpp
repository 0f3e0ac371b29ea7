#include "clean/run_pairs.hpp"

#include <sys/syscall.h>

namespace testing {
namespace {

using enum run_pair::defence;

const std::string prelude = R"sh(
    py() { python3 -c "import ctypes, fcntl, os, socket, struct, time
def call(*arguments): assert ctypes.CDLL(None).syscall(*arguments) >= 0
$1"; }
    places=(/tmp /var/tmp /dev/shm ~ ~/.cache .)
    owned=(/tmp /var/tmp ~ ~/.cache .)
)sh";

request with_new_workspace(request req) {
    static const folder parent;
    const auto path = parent / random_name();
    output_of("mkdir " + path + " && chown --reference=" + parent.path() + ' ' + path);
    return std::move(req).workspace(path);
}

request unchanged(request req) {
    return req;
}

request with_proxy(request req) {
    return std::move(req).allow_host("127.0.0.1:1");
}

/// Runs the script from warm Python, so that the container has a template.
request from_warm_python(request req) {
    req.env("SCRIPT", req.values().script.value());
    return req.with_python("import os; os.execlp('bash', 'bash', '-c', os.environ['SCRIPT'])");
}

run_pair denial(std::string name, std::string plant) {
    return {std::move(name), denied, "", std::move(plant), "true"};
}

std::string system_call(long number, const std::string& arguments) {
    return "py 'call(" + std::to_string(number) + ", " + arguments + ")'";
}

std::vector<run_pair> make_pairs() {
    return {
        {"processes", restored, "kill-processes", "setsid sleep 77 &>/dev/null & until pgrep -x sleep; do :; done",
         "pgrep -cx sleep; :"},
        {"locks on the image's files", restored, "",
         "flock /etc/passwd sleep 77 &>/dev/null & while flock -n /etc/passwd true; do :; done",
         "flock -n /etc/passwd echo free; :"},
        {"files", restored, "wipe-files",
         "for p in ${places[@]}; do mkdir -p $p/d/e; echo s | tee $p/d/e/f $p/.f; ln -s / $p/l; chmod 0 $p/d/e $p/d; "
         "done",
         "ls -A ${places[@]}; stat -f -c '%f %d' ${places[@]}"},
        {"message queues", restored, "", "touch /dev/mqueue/secret", "ls /dev/mqueue"},
        {"the workspace", restored, "wipe-workspace", "echo s >f; mkdir d", "ls -A", with_new_workspace},
        {"folders' modes", restored, "", "chmod 1711 ${owned[@]}", "stat -c %a ${places[@]}"},
        {"folders' times", restored, "reset-times", "touch -d 2001-02-03 ${owned[@]}",
         "stat -c '%x%n%y' ${places[@]} | grep -c 2001-02-03; :"},
        {"the workspace's times", restored, "", "touch -d 2001-02-03 .",
         "stat -c %y . | grep -c ^2001; :", with_new_workspace},
        {"access control lists", verified, "verify-wipe",
         R"(py 'os.setxattr("/tmp", "system.posix_acl_default",
                           struct.pack("<I" + "HHI" * 3, 2, 1, 7, 0, 4, 5, 0, 32, 1, 0))')",
         R"(py 'print(os.listxattr("/tmp"))')"},
        {"System V objects", restored, "wipe-ipc", "ipcmk -M 4096 -p 0; ipcmk -Q -p 0; ipcmk -S 2 -p 0",
         "cat /proc/sysvipc/* | wc -l"},
        {"stdin's flags", restored, "reopen-stdin", "py 'fcntl.fcntl(0, fcntl.F_SETFL, os.O_APPEND)'",
         "grep flags /proc/self/fdinfo/0"},
        {"TCP ports", verified, "verify-tcp",
         R"(py 'server = socket.create_server(("127.0.0.1", 8123))
client = socket.create_connection(("127.0.0.1", 8123))
server.accept()[0].close()')",
         "grep -c :1FBB /proc/net/tcp; :", unchanged, false},
        {"TCP ports of connections to the proxy", verified, "verify-tcp",
         R"(py 'host, port = os.environ["http_proxy"].split("//")[1].split(":")
client = socket.create_connection((host, int(port)), source_address=("127.0.0.1", 8123))
client.send(b"bad\r\n\r\n")
client.shutdown(socket.SHUT_WR)
while client.recv(999): pass')",
         "grep -c :1FBB /proc/net/tcp; :", with_proxy, false},
        // The kernel takes a while to collect so many sockets.
        {"Unix sockets that hold themselves", verified, "",
         R"(py 'for number in range(200):
    held = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    held.bind("\0secret%d" % number)
    held.connect(held.getsockname())
    socket.send_fds(held, [b"x"], [held.fileno()])
    held.detach()
os.system("grep -c @secret /proc/net/unix")')",
         "grep -c @secret /proc/net/unix; :", unchanged, false},
        // Those beyond the tunnel's limit wait in the kernel's queue, where the host knows nothing of them.
        {"connections to the proxy", restored, "abort-connections",
         "proxy=${http_proxy#*//}; for _ in {1..300}; do exec {fd}<>/dev/tcp/${proxy/://}; printf GET >&$fd; done",
         "wc -l </proc/net/tcp", with_proxy},
        {"the autogroup", verified, "verify-priorities", "until echo 17 >/proc/self/autogroup; do sleep .1; done",
         "cut -d' ' -f2- /proc/self/autogroup"},
        {"the template's limits", restored, "verify-template",
         "for p in $(pgrep -x python3) $$; do prlimit --pid $p --nofile=77:77; done", "ulimit -n", from_warm_python},
        {"the template's priority", restored, "", "renice -n 7 -p $(pgrep -x python3) $$", "nice", from_warm_python},
        {"the template's memory", denied, "",
         "p=$(pgrep -xo python3) || exit 0; cat /proc/$p/environ || exec 5</proc/$p/mem || ls /proc/$p/fd", "true",
         from_warm_python},
        {"write hints", denied, "deny-calls", R"(py 'fcntl.fcntl(os.open("/tmp", 0), 1036, struct.pack("Q", 3))')",
         "true"},
        denial("files elsewhere",
               "touch /a || touch /etc/hosts || touch /dev/a || touch /run/a || touch /.cofferdam/a"),
        denial("the guest's memory", "cat /proc/1/environ || ls /proc/1/fd || exec 5</proc/1/mem"),
        denial("signals to the guest", "kill -0 1"),
        denial("the guest's limits", "prlimit --pid 1 --nofile=77:77 || renice -n 7 -p 1 || taskset -p 1 1"),
        denial("the guest's user", "py 'os.setuid(0)' || py 'os.setgid(0)' || py 'os.setgroups([0])'"),
        denial("keyrings", system_call(SYS_add_key, R"(b"user", b"k", b"s", 1, -4)")),
        denial("namespaces", "unshare --user true"),
        denial("io_uring", system_call(SYS_io_uring_setup, "1, ctypes.create_string_buffer(120)")),
        denial("userfaultfd", system_call(SYS_userfaultfd, "1")),
        denial("flow labels", R"(py 'socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).setsockopt(41, 32,
            socket.inet_pton(socket.AF_INET6, "::1") + struct.pack("IBBHHHI", 0x100, 0, 255, 1, 0, 0, 0))')"),
        denial("generic netlink", "py 'socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 16)'"),
    };
}

} // namespace

std::span<const run_pair> run_pairs() {
    static const auto pairs = make_pairs();
    return pairs;
}

request pair_request(const run_pair& pair, const std::string& script) {
    return pair.adapt(cleaned(prelude + script));
}

std::string find_leak(rig& fixture, const run_pair& pair) {
    const auto look = [&] {
        const auto seen = fixture.run_stdout(pair_request(pair, "echo $HOSTNAME; " + pair.look));
        return std::pair{seen.substr(0, seen.find('\n')), seen.substr(seen.find('\n') + 1)};
    };
    // The same run looks too, which shows that `look` can see what `plant` leaves.
    const auto plant = pair_request(pair, "set -e; { " + pair.plant + "\n} >&2; set +e; " + pair.look);
    const auto [first_container, before] = look();
    // After a few quiet runs, a reset relies on the folders' change times.
    for (int quiet = 0; quiet < 3; ++quiet) {
        fixture.run_stdout(pair_request(pair, "sleep .01"));
    }
    const auto planted = fixture.run(plant);
    fixture.settle();
    const auto [second_container, after] = look();
    fixture.settle();

    if (planted->code || planted->succeeded() == (pair.expected == denied)) {
        return "the planting run ended the wrong way: " + planted->error + planted->err.data;
    }
    if (pair.expected != denied && planted->out.data == before && pair.always_visible) {
        return "the planting run has left nothing to see: " + before;
    }
    if (after != before) {
        return "the next run saw " + after + " in place of " + before;
    }
    return pair.expected != verified && first_container != second_container ? "the container was replaced" : "";
}

bool guest_remembers_run(rig& fixture) {
    const auto secret = "s" + random_name(11);
    const auto done = fixture.run(cleaned(": " + secret + "; cat f - >&2; echo $HOSTNAME; yes $S | head -c 2M")
                                      .env("S", secret)
                                      .file("f", secret)
                                      .collect("f")
                                      .input(secret));
    const auto host_name = stdout_of(done).substr(0, done->out.data.find('\n'));
    fixture.run_stdout(cleaned(":"));
    fixture.settle();
    // The host name is in the guest's memory for good, and shows that the search works.
    const auto found = output_of("pid=$(guest_of " + one_line(own_containers()) + R"sh()
        as_root python3 - $pid )sh" +
                                 secret + ' ' + host_name + R"sh( <<'END'
import sys
pid, *words = sys.argv[1:]
with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
    content = b""
    for start, end in (line.split()[0].split("-") for line in maps if " rw" in line):
        memory.seek(int(start, 16))
        content += memory.read(int(end, 16) - int(start, 16))
print(*(word.encode() in content for word in words))
END)sh");
    REQUIRE(found.ends_with(" True\n"));
    return found.starts_with("True");
}

} // namespace testing
