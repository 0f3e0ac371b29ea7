#pragma once

// A value for each setting, as each interface writes it. A new setting needs one here.

#include <cofferdam/request.hpp>

namespace cofferdam::samples {

using namespace std::chrono_literals;

/// A form is null where the interface has none.
struct sample {
    std::string_view name;
    void (*cpp)(request&);
    const char* options;
    const char* json;
    const char* python;
};

/// Together, these make a template with which a sandbox can open.
inline const std::vector<sample> of_templates{
    {"tenant", [](request& r) { r.tenant("acme"); }, "--tenant acme", R"("tenant": "acme")", "tenant='acme'"},
    {"label", [](request& r) { r.label("chat-17"); }, "--label chat-17", R"("label": "chat-17")", "label='chat-17'"},
    {"tool", [](request& r) { r.tool("t"); }, "--tool t", R"("tool": "t")", "tool='t'"},
    {"intent", [](request& r) { r.intent("i"); }, "--intent i", R"("intent": "i")", "intent='i'"},
    {"workflow_state", [](request& r) { r.workflow_state("w"); }, "--workflow-state w", R"("workflow_state": "w")",
     "workflow_state='w'"},
    {"cwd", [](request& r) { r.cwd("/tmp"); }, "--cwd /tmp", R"("cwd": "/tmp")", "cwd='/tmp'"},
    {"image", [](request& r) { r.image("cofferdam-sandbox"); }, "--image cofferdam-sandbox",
     R"("image": "cofferdam-sandbox")", "image='cofferdam-sandbox'"},
    {"user", [](request& r) { r.user("1000"); }, "--user 1000", R"("user": "1000")", "user='1000'"},
    {"workspace", [](request& r) { r.workspace("/usr/share/misc"); }, "--workspace /usr/share/misc",
     R"("workspace": "/usr/share/misc")", "workspace='/usr/share/misc'"},
    {"workspace_mount", [](request& r) { r.workspace_mount("/w"); }, "--workspace-mount /w",
     R"("workspace_mount": "/w")", "workspace_mount='/w'"},
    {"api_bridge", [](request& r) { r.api_bridge("http://127.0.0.1:9"); }, "--api-bridge http://127.0.0.1:9",
     R"("api_bridge": "http://127.0.0.1:9")", "api_bridge='http://127.0.0.1:9'"},
    {"token_audience", [](request& r) { r.token_audience("api"); }, "--token-audience api",
     R"("token_audience": "api")", "token_audience='api'"},
    {"as_built", [](request& r) { r.as_built(); }, "--as-built", R"("as_built": true)", "as_built=True"},
    {"writable_root", [](request& r) { r.writable_root(); }, "--writable-root", R"("writable_root": true)",
     "writable_root=True"},
    {"display_limit", [](request& r) { r.display_limit(4096); }, "--display-limit 4k", R"("display_limit": 4096)",
     "display_limit='4k'"},
    {"merge_output", [](request& r) { r.merge_output(); }, "--merge-output", R"("merge_output": true)",
     "merge_output=True"},
    {"scratch_noexec", [](request& r) { r.scratch_executable(false); }, "--scratch-noexec", R"("scratch_noexec": true)",
     "scratch_noexec=True"},
    {"read_only", [](request& r) { r.workspace("/usr/share/misc", access::read_only); },
     "--workspace /usr/share/misc --read-only", R"("workspace": "/usr/share/misc", "read_only": true)",
     "workspace='/usr/share/misc', read_only=True"},
    {"output_limit", [](request& r) { r.output_limit(2048); }, "--output-limit 2k", R"("output_limit": "2k")",
     "output_limit=2048"},
    {"stop_at_output_limit", [](request& r) { r.output_limit(2048, overflow::stop); },
     "--output-limit 2k --stop-at-output-limit", R"("output_limit": 2048, "stop_at_output_limit": true)",
     "output_limit='2k', stop_at_output_limit=True"},
    {"isolation", [](request& r) { r.isolation(isolation::clean); }, "--isolation clean", R"("isolation": "clean")",
     "isolation='clean'"},
    {"env", [](request& r) { r.env("A", "b=c").env("D", ""); }, "-e A=b=c --env D=", R"("env": {"A": "b=c", "D": ""})",
     "env={'A': 'b=c', 'D': ''}"},
    {"preload", [](request& r) { r.preload("json").preload("re"); }, "--preload json --preload re",
     R"("preload": ["json", "re"])", "preload=['json', 're']"},
    {"mounts", [](request& r) { r.mount("/usr/share/misc", "/data"); }, "--mount /usr/share/misc:/data",
     R"("mounts": {"/data": "/usr/share/misc"})", "mounts={'/data': '/usr/share/misc'}"},
    {"timeout", [](request& r) { r.timeout(7s); }, "--timeout 7s", R"("timeout_ms": 7000)", "timeout=7"},
    {"cpu_time", [](request& r) { r.cpu_time(2s); }, "--cpu-time 2s", R"("cpu_time_ms": 2000)", "cpu_time=2"},
    {"deadline", [](request& r) { r.deadline(600s); }, "--deadline 600s", R"("deadline_ms": 600000)", "deadline=600"},
    {"grace", [](request& r) { r.termination_grace(3s); }, "--grace 3s", R"("grace_ms": 3000)", "grace=3"},
    {"queue_timeout", [](request& r) { r.queue_timeout(500s); }, "--queue-timeout 500s",
     R"("queue_timeout_ms": 500000)", "queue_timeout=500"},
    {"priority", [](request& r) { r.priority(-3); }, "--priority=-3", R"("priority": -3)", "priority=-3"},
    {"cpus", [](request& r) { r.cpus(0.5); }, "--cpus=0.5", R"("cpus": 0.5)", "cpus=0.5"},
    {"pids", [](request& r) { r.pids(50); }, "--pids=50", R"("pids": 50)", "pids=50"},
    {"memory", [](request& r) { r.memory(256UL << 20U); }, "--memory 256m", R"("memory": "256m")", "memory=256 << 20"},
    {"disk", [](request& r) { r.disk(900UL << 20U); }, "--disk 900m", R"("disk": "900m")", "disk=900 << 20"},
    {"file_size", [](request& r) { r.file_size(5UL << 20U); }, "--file-size 5m", R"("file_size": "5m")",
     "file_size=5 << 20"},
    {"stack_size", [](request& r) { r.stack_size(16UL << 20U); }, "--stack-size 16m", R"("stack_size": "16m")",
     "stack_size=16 << 20"},
    {"scratch_size", [](request& r) { r.scratch_size(32UL << 20U); }, "--scratch-size 32m", R"("scratch_size": "32m")",
     "scratch_size=32 << 20"},
    {"api_method", [](request& r) { r.api_method("GET"); }, "--api-method GET", R"("api_method": ["GET"])",
     "api_method=['GET']"},
    {"api_path", [](request& r) { r.api_path("/v1"); }, "--api-path /v1", R"("api_path": ["/v1"])", "api_path=['/v1']"},
    {"allow_host", [](request& r) { r.allow_host("a.test"); }, "--allow-host a.test", R"("allow_host": ["a.test"])",
     "allow_host=['a.test']"},
    {"token_scope", [](request& r) { r.token_scope("read"); }, "--token-scope read", R"("token_scope": ["read"])",
     "token_scope=['read']"},
    {"api_headers", [](request& r) { r.api_header("Key", "k"); }, "--api-headers headers",
     R"("api_headers": {"Key": "k"})", "api_headers={'Key': 'k'}"},
};

/// The remaining settings, and values that take back what that template has set, or that are not valid.
inline const std::vector<sample> others{
    {"network", [](request& r) { r.network("n"); }, "--network n", R"("network": "n")", "network='n'"},
    {"approval_token", [](request& r) { r.approval_token("t"); }, "--approval-token t", R"("approval_token": "t")",
     "approval_token='t'"},
    {"stdin", [](request& r) { r.input("\xff"); }, nullptr, R"("stdin_base64": "/w==")", R"(stdin=b'\xff')"},
    {"workspace_name", [](request& r) { r.workspace_name("chat"); }, "--workspace-name chat",
     R"("workspace_name": "chat")", "workspace_name='chat'"},
    {"interpreter", [](request& r) { r.interpreter("main"); }, nullptr, R"("interpreter": "main")",
     "interpreter='main'"},
    {"shell", [](request& r) { r.shell("main"); }, nullptr, R"("shell": "main")", "shell='main'"},
    {"files", [](request& r) { r.file("a", "b").file("c", "\xff"); }, nullptr,
     R"("files": {"a": "b"}, "files_base64": {"c": "/w=="})", R"(files={'a': 'b', 'c': b'\xff'})"},
    {"file_modes", [](request& r) { r.file("a", "", std::filesystem::perms{0700}); }, nullptr,
     R"("files": {"a": ""}, "file_modes": {"a": "700"})", "files={'a': ''}, file_modes={'a': 0o700}"},
    {"collect", [](request& r) { r.collect("a"); }, nullptr, R"("collect": ["a"])", "collect=['a']"},
    {"copy_in", [](request& r) { r.copy_in("/from", "to"); }, nullptr, R"("copy_in": [{"from": "/from", "to": "to"}])",
     "copy_in=[('/from', 'to')]"},
    {"copy_out", [](request& r) { r.copy_out("from", "/to"); }, nullptr,
     R"("copy_out": [{"from": "from", "to": "/to"}])", "copy_out=[('from', '/to')]"},
    {"no bridge", [](request& r) { r.api_bridge(std::nullopt); }, "--api-bridge none", R"("api_bridge": "none")",
     "api_bridge='none'"},
    {"no hosts", nullptr, nullptr, R"("allow_host": [])", "allow_host=[]"},
    {"default memory", [](request& r) { r.memory(512UL << 20U); }, "--memory 512m", R"("memory": "512m")",
     "memory='512m'"},
    {"default timeout", [](request& r) { r.timeout(30s); }, "--timeout 30s", R"("timeout_ms": 30000)", "timeout=30"},
    {"default user", [](request& r) { r.user(""); }, nullptr, R"("user": "")", "user=''"},
    {"empty label", [](request& r) { r.label(""); }, "--label ''", R"("label": "")", "label=''"},
    {"no cpu_time", [](request& r) { r.cpu_time(std::nullopt); }, "--cpu-time none", R"("cpu_time_ms": "none")",
     "cpu_time='none'"},
    {"no stack_size", [](request& r) { r.stack_size(std::nullopt); }, "--stack-size none", R"("stack_size": "none")",
     "stack_size='none'"},
    {"no file_size", [](request& r) { r.file_size(std::nullopt); }, "--file-size none", R"("file_size": "none")",
     "file_size='none'"},
    {"other variable", [](request& r) { r.env("A", "z"); }, "-e A=z", R"("env": {"A": "z"})", "env={'A': 'z'}"},
    {"too little memory", [](request& r) { r.memory(1); }, "--memory 1", R"("memory": 1)", "memory=1"},
    {"read-only as built", [](request& r) { r.as_built().writable_root(false); }, "--as-built --writable-root=false",
     R"("as_built": true, "writable_root": false)", "as_built=True, writable_root=False"},
};

} // namespace cofferdam::samples
