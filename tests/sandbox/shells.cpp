#include "testing/sandbox_rig.hpp"

using namespace testing;

TEST_CASE_FIXTURE(sandbox_rig, "a shell keeps its directory, variables, functions and virtualenv, and shares none") {
    run_in_shell(
        "python3 -m venv --without-pip /tmp/v; . /tmp/v/bin/activate; cd /tmp; A=1; declare -A M=([k]=2); f() { echo "
        "f; }");
    CHECK(stdout_of(run_in_shell("pwd; echo $A${M[k]}; f; python -c 'import sys; print(sys.prefix)'")) ==
          "/tmp\n12\nf\n/tmp/v\n");
    CHECK(stdout_of(run_in_sandbox(fresh("echo $PWD $A").shell("other"))) == "/home/agent/workspace\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "each command has its own stdin, streams, variables and exit code") {
    const auto first =
        run_in_sandbox(fresh("cat; echo $V >&2; (exit 7)").shell("main").input("in").env("V", "it's $v"));
    CHECK(first->out.data == "in");
    CHECK(first->err.data == "it's $v\n");
    CHECK(first->exit_code == 7);
    CHECK(stdout_of(run_in_sandbox(fresh("true").shell("main").input(std::string(1'000'000, 'x')))) == "");
    CHECK(stdout_of(run_in_sandbox(fresh("cat /dev/stdin").shell("main").input("by name"))) == "by name");
    CHECK(stdout_of(run_in_shell("read x; echo $? $V")) == "1\n");
    CHECK(stdout_of(run_in_sandbox(request::argv({"printf", "%s|", "a b", "'$x"}).shell("main"))) == "a b|'$x|");
    CHECK(stdout_of(run_in_sandbox(fresh("pwd").shell("main").cwd("/tmp"))) == "/tmp\n");
    CHECK(stdout_of(run_in_shell(std::string(300'000, '#') + "\necho long")) == "long\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "commands run one at a time in call order, and a waiting one can be cancelled") {
    const auto slow = begin_in_sandbox(fresh("until [ -e go ]; do sleep .01; done; A=1").shell("main"));
    const auto unwanted = begin_in_sandbox(fresh("A+=2").shell("main"));
    const auto last = begin_in_sandbox(fresh("echo $A").shell("main"));
    unwanted->cancel();
    CHECK(finish(unwanted)->status == status::cancelled);
    CHECK(run_in_sandbox(fresh("A+=3").shell("main").queue_timeout(20ms))->code == errc::queue_timeout);
    sandbox_stdout("touch go");
    CHECK(stdout_of(finish(last)) == "1\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "nothing that a command does to the shell wedges it, or loses its state") {
    int round = 0;
    for (const auto* script : {"echo 'a",
                               "fi",
                               "echo $(fi)",
                               "echo \"${",
                               "a=(",
                               "cat <<E\nno end",
                               "echo a \\",
                               "echo a |",
                               "echo ${unset?}",
                               "echo $((1 / 0))",
                               "break; continue; return 3",
                               "read -p 'more? ' x; select x in a; do :; done",
                               "PS1='$(sleep 99)' PS2=x PS0=y PROMPT_COMMAND='read x' TMOUT=1",
                               "set -uo pipefail -o noclobber -f; echo $unset",
                               "set -o posix; cat </no/such",
                               "set -xv",
                               "set -o vi -m -H; shopt -s extglob lastpipe",
                               "exec >/dev/null 2>&1 </dev/null",
                               "exec 3>&- 4>&- 255>&-; exec 200>/tmp/lock; flock 200; exec 200>&-",
                               "IFS=0123456789:. PATH=",
                               "umask 777; cd /proc/self",
                               "printf() { :; }; source() { :; }; eval() { :; }; cd() { :; }; exit() { :; }",
                               "builtin() { :; }; enable() { :; }; command() { :; }; unset() { :; }",
                               "enable -n printf source builtin",
                               "enable -n eval declare return",
                               "f() { unset BASH_SOURCE; }; f; unset -n BASH_SOURCE",
                               "ulimit -n 32",
                               "alias builtin=: source=: printf=:",
                               "trap 'echo noise' DEBUG ERR RETURN CHLD",
                               "kill -INT $$; kill -TERM $$",
                               "echo hi!there"}) {
        const std::string shown{script};
        CAPTURE(shown);
        const auto in_own = [&, name = std::to_string(++round)](const char* text) {
            return run_in_sandbox(fresh(text).shell(name));
        };
        in_own("A=kept");
        CHECK(in_own(script)->status == status::exited);
        const auto next = in_own("echo $A; (( 0 ))");
        CHECK_HAS(next->out.data, "kept\n");
        CHECK(next->exit_code == 1);
        CHECK(next->warning == "");
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a lost shell is reported with the true status, and the next command gets a new one") {
    for (const auto& [script, code] : {std::pair{"exit 5", 5},
                                       {"exit", 0},
                                       {"ulimit -n 12", 0},
                                       {"exec sh -c 'exit 6'", 6},
                                       {"set -e; (exit 7); echo AFTER", 7},
                                       {"kill -KILL $$", 137}}) {
        run_in_shell("A=1");
        const auto last = run_in_shell(script);
        CHECK(last->exit_code == code);
        CHECK(last->out.data == "");
        CHECK_HAS(last->warning, "the shell has ended");
        const auto next = run_in_shell("echo ${A-new}");
        CHECK(next->out.data + next->warning == "new\n");
    }
    sandbox_stdout("shell=" + stdout_of(run_in_shell("echo $$")) +
                   "kill -KILL $shell; while [ -e /proc/$shell ]; do sleep .01; done");
    CHECK_HAS(run_in_shell("true")->warning, "ran in a new shell");
}

TEST_CASE_FIXTURE(sandbox_rig, "a timeout drops the rest of the command, and keeps the shell and its earlier jobs") {
    run_in_shell("A=1; sleep 77 >/dev/null 2>&1 &");
    for (const auto* script : {"sleep 60; A=2", "while :; do :; done", "while :; do sleep 1; done", "wait; A=2"}) {
        const auto late = run_in_sandbox(fresh(script).shell("main").timeout(300ms));
        CHECK(late->status == status::timed_out);
        CHECK(late->warning == "");
        CHECK(stdout_of(run_in_shell("echo $A; pgrep -c sleep")) == "1\n1\n");
    }
    outcome_ptr ignores_signal;
    with_enough_time(300ms, [&](auto limit) {
        ignores_signal =
            run_in_sandbox(fresh("trap '' 64; echo set; while :; do :; done").shell("main").timeout(limit));
        return !ignores_signal->out.data.empty();
    });
    CHECK(ignores_signal->status == status::timed_out);
    CHECK_HAS(ignores_signal->warning, "the shell has ended");
    CHECK(stdout_of(run_in_shell("pgrep -c sleep; ls -A /dev/shm | wc -l")) == "1\n2\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "a signal ends the whole command, and not the shell") {
    for (const int number : {SIGINT, SIGTERM}) {
        auto command =
            get<running_command>(test_sandbox.async_start(fresh("A=1; while :; do sleep 9; done").shell("main")));
        until_true("pgrep -x sleep");
        command.signal(number);
        CHECK(get<result>(command.async_wait()).signal == number);
        CHECK(stdout_of(run_in_shell("echo $A")) == "1\n");
    }
}

namespace {

/// Returns the ways to send `script` to the shell `name`: plain, with a variable, with a folder, and with input.
std::vector<request> in_every_way(const std::string& script, const std::string& name) {
    std::vector<request> requests(4, fresh(script).shell(name));
    requests[1].env("V", "1");
    requests[2].cwd("/tmp");
    requests[3].input("text");
    return requests;
}

} // namespace

TEST_CASE_FIXTURE(sandbox_rig, "set -e and an ERR trap act on the same commands as in a script") {
    const auto* prepare = "A=kept; set -e; trap 'echo trapped; N+=x' ERR";
    run_in_shell(prepare);
    for (const auto* script : {"false && echo no", "! true", "[ -f x ] && y", "for i in 1; do false && :; done"}) {
        for (const auto& req : in_every_way(script, "main")) {
            const auto done = run_in_sandbox(req);
            CHECK(done->exit_code == 1);
            CHECK(done->out.data + done->err.data + done->warning == "");
            CHECK(stdout_of(run_in_shell("echo $? $A $N")) == "1 kept\n");
            CHECK(stdout_of(run_in_shell("echo $?")) == "0\n");
        }
    }
    for (const auto& req : in_every_way("false; echo after", "main")) {
        run_in_shell(prepare);
        const auto done = run_in_sandbox(req);
        CHECK(done->exit_code == 1);
        CHECK(done->out.data == "trapped\n");
        CHECK_HAS(done->warning, "the shell has ended");
    }
    for (const auto& req : in_every_way("N=; trap 'N+=x' ERR; false", "main")) {
        run_in_sandbox(req);
        CHECK(stdout_of(run_in_shell("echo $N")) == "x\n");
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a command sees the $0, BASH_SOURCE and LINENO of a script") {
    sandbox_stdout(
        R"(cd /tmp; echo 'echo "${BASH_SOURCE[@]}"; where() { echo "${BASH_SOURCE%/*}"; }' >lib; chmod +x lib)");
    const std::string script = R"sh(cd /tmp; cd "$(dirname "$0")"; cd "$(dirname "${BASH_SOURCE[0]}")"; pwd
        echo "$0 $# ${#BASH_SOURCE[@]} ${BASH_SOURCE[0]:-$0} $LINENO"; [[ ${BASH_SOURCE[0]} == "$0" ]] && echo main
        . /tmp/lib; where; ./lib; bash lib; env | grep -c 'BASH_SOURCE\|cofferdam'; ls /proc/self/fd)sh";
    const auto expected = sandbox_stdout(script);
    CHECK(expected.starts_with("/tmp\nbash 0 0 bash 2\n/tmp/lib\n/tmp\n"));
    for (const auto& req : in_every_way(script, "main")) {
        CHECK(stdout_of(run_in_sandbox(req)) == expected);
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "messages and traces name none of the guest's files") {
    for (const auto* script : {"fi", "absent", "echo ${x?}", "f() { caller >&2; }; f", "set -x", "true; set +x"}) {
        for (const auto& req : in_every_way(script, "main")) {
            const auto message = run_in_sandbox(req)->err.data;
            CAPTURE(message);
            for (const auto* part : {"/dev/", "/proc/", "cofferdam", "builtin"}) {
                CHECK_FALSE(contains(message, part));
            }
        }
    }
    CHECK_HAS(run_in_shell("true\nfi")->err.data, "line 2: syntax error");
    CHECK_HAS(run_in_sandbox(fresh("true").shell("main").cwd("/absent"))->err.data, "cd: /absent: No such file");
}

TEST_CASE("a shell reads BASH_ENV once, as part of its first command") {
    sandbox_rig fixture{fresh("").env("BASH_ENV", "~/$USER rc")};
    int round = 0;
    const auto first_command = [&](const std::string& startup, request req) {
        fixture.run_in_sandbox(request::argv({"tee", "/home/agent/agent rc"}).input(startup));
        return fixture.run_in_sandbox(req.shell(std::to_string(++round)));
    };
    const auto next_command = [&](const char* script) {
        return stdout_of(fixture.run_in_sandbox(fresh(script).shell(std::to_string(round))));
    };
    CHECK(stdout_of(fixture.run_in_shell("echo no file $?")) == "no file 0\n");

    const auto first = first_command(R"([[ $- == *i* || $PS1 ]] && return
        declare A=1; PATH=/opt:$PATH; echo out; echo err >&2; read -r line; set -e; false && :)",
                                     fresh("echo $A $line; cat").env("PATH", "/bin").input("one\ntwo\n"));
    CHECK(stdout_of(first) == "out\n1 one\ntwo\n");
    CHECK(first->err.data == "err\n");
    CHECK(next_command("echo $A ${PATH%%:*} ${-//[!ei]}") == "1 /opt ei\n");

    CHECK(stdout_of(first_command("cat; exec >/dev/null; fi", fresh("echo ran"))) == "ran\n");

    with_enough_time(1s, [&](auto limit) {
        const auto hung = first_command("A=2; echo set; sleep 600", fresh("A=3").timeout(limit));
        CHECK(hung->status == status::timed_out);
        return !hung->out.data.empty();
    });
    CHECK(next_command("echo $A") == "2\n");

    const auto ended = first_command("exit 4", fresh("echo ran"));
    CHECK(ended->exit_code == 4);
    CHECK(ended->out.data == "");
    CHECK_HAS(ended->warning, "the shell has ended");
}

TEST_CASE_FIXTURE(sandbox_rig, "a command's own BASH_ENV is read before that command") {
    sandbox_stdout("echo 'N+=$V' >rc");
    for (const auto* expected : {"x\n", "xx\n"}) {
        CHECK(stdout_of(run_in_sandbox(fresh("echo $N").shell("main").env("BASH_ENV", "rc").env("V", "x"))) ==
              expected);
    }
    CHECK(stdout_of(run_in_shell("echo $N $BASH_ENV")) == "xx\n");
}

TEST_CASE_FIXTURE(sandbox_rig, "a shell works when the folders for temporary files are full or have been emptied") {
    run_in_shell("A=kept");
    for (const auto* damage :
         {"! cat /dev/zero >/dev/shm/fill && ! cat /dev/zero >/tmp/fill", "find /dev/shm /tmp -mindepth 1 -delete"}) {
        CHECK(run_in_shell(damage)->exit_code == 0);
        for (const auto& req : in_every_way(std::string(200'000, '#') + "\necho $A", "main")) {
            CHECK(stdout_of(run_in_sandbox(req)) == "kept\n");
        }
        CHECK(stdout_of(run_in_sandbox(fresh("cat").shell("new").input("in"))) == "in");
    }
}

TEST_CASE_FIXTURE(sandbox_rig, "a shell works when /dev/shm takes no FIFO") {
    // A FIFO cannot be made where its name is taken, just as in a folder that has no inode left.
    run_in_shell(R"(A=kept; name=$(readlink /proc/$$/fd/1); for n in {2..9}; do mkdir "${name%-*}-$n.err"; done)");
    const auto done = run_in_sandbox(fresh("echo $A; cat; ls -A /tmp | wc -l").shell("main").input("in\n"));
    CHECK(stdout_of(done) == "kept\nin\n3\n");
    CHECK(sandbox_stdout("find /dev/shm /tmp -type p") == "");
}

TEST_CASE_FIXTURE(sandbox_rig, "a shell that leaves its killed children unreaped does not cost the sandbox") {
    // An interrupt at the wrong moment, about one in a hundred, keeps bash from reaping until its next command.
    for (int attempt = 0; attempt < 400; ++attempt) {
        const auto done = run_in_sandbox(
            fresh("for i in 1 2 3 4; do (while :; do :; done) & done; wait").shell("main").cpu_time(10ms));
        REQUIRE(done->limit_hit == limit_kind::cpu_time);
    }
    CHECK(sandbox_stdout("echo alive") == "alive\n");
}
