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
                               "alias builtin=: source=: printf=:",
                               "trap 'echo noise' DEBUG ERR RETURN CHLD",
                               "kill -INT $$; kill -TERM $$",
                               "echo hi!there"}) {
        const std::string shown{script};
        CAPTURE(shown);
        const auto in_own = [&, name = std::to_string(++round)](const char* text) {
            return run_in_sandbox(fresh(text).shell(name).timeout(10s));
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
    sandbox_stdout("kill -KILL " + stdout_of(run_in_shell("echo $$")) + "sleep .1");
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
    const auto ignores_signal = run_in_sandbox(fresh("trap '' 64; while :; do :; done").shell("main").timeout(300ms));
    CHECK(ignores_signal->status == status::timed_out);
    CHECK_HAS(ignores_signal->warning, "the shell has ended");
    CHECK(stdout_of(run_in_shell("pgrep -c sleep; ls -A /dev/shm | wc -l")) == "1\n3\n");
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
