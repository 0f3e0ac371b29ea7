#include "rpc/request_json.hpp"
#include "testing/batch_parser.hpp"
#include "testing/shell.hpp"

#include <boost/json/parse.hpp>

using namespace cofferdam;
using namespace cofferdam::rpc;
using namespace std::chrono_literals;
using namespace std::string_literals;

namespace {

boost::json::object object_of(const std::string& fields) {
    return boost::json::parse('{' + fields + '}').as_object();
}

request request_of(const std::string& fields) {
    return request_from_json(object_of(fields));
}

enum class line_trust { untrusted, trusted };

/// Parses a line that has a command and `fields`, under the options that `options` describes as fields.
batch::line line_with(const std::string& options, const std::string& fields, line_trust trust) {
    const auto* start = fields.starts_with(R"("script")") ? "{" : R"({"script": "", )";
    return batch::parser{request_of(options), 4096, 8, trust == line_trust::trusted}.feed(start + fields + "}\n").at(0);
}

std::string first_name_in(const std::string& fields) {
    return std::string{object_of(fields).begin()->key()};
}

/// Checks that each of `lines` is refused for its first field, and only when it is not trusted.
void check_widens(const std::string& options, std::initializer_list<const char*> lines) {
    for (const std::string fields : lines) {
        INFO(options, " with ", fields);
        const auto error = line_with(options, fields, line_trust::untrusted).error;
        CHECK(error.starts_with(first_name_in(fields) + ' '));
        CHECK_HAS(error, "--trust-requests");
        CHECK(line_with(options, R"("sandbox": "a", )" + fields, line_trust::untrusted).error == error);
        CHECK(line_with(options, fields, line_trust::trusted).error == "");
    }
}

/// Checks that a line that is not trusted may repeat `options`, and may have each of `lines`.
void check_allows(const std::string& options, std::initializer_list<const char*> lines) {
    CHECK(line_with(options, options, line_trust::untrusted).error == "");
    for (const std::string fields : lines) {
        INFO(options, " with ", fields);
        CHECK(line_with(options, fields, line_trust::untrusted).error == "");
    }
}

constexpr const char* api_options = R"("api_bridge": "http://api.test", "api_method": ["GET", "PUT"],)"
                                    R"("api_path": ["/v1/"], "api_headers": {"Key": "k"}, "token_scope": ["a", "b"])";

} // namespace

TEST_CASE("each field reaches its setting") {
    const auto settings = request_of(R"("image": "i", "user": "7:8", "writable_root": true, "as_built": true,
        "read_only": true, "workspace_mount": "/w", "grace_ms": 5, "queue_timeout_ms": 6, "priority": -2,
        "memory": "1g", "cpus": 0.5, "pids": 1e2, "file_size": "none", "scratch_size": 8192, "scratch_noexec": true,
        "output_limit": "2k", "stop_at_output_limit": true, "api_bridge": "http://api.test", "api_method": ["GET"],
        "api_path": ["/p"], "api_headers": {"K": "v"}, "allow_host": ["h.test"], "network": "n", "token_audience": "a",
        "token_scope": ["s"], "files": {"t": "x"}, "files_base64": {"b": "AA=="}, "collect": ["c"],
        "copy_in": [{"from": "host", "to": "in"}], "copy_out": [{"from": "out", "to": "host"}])")
                              .values();
    CHECK(settings.image + settings.user + settings.workspace_mount == "i7:8/w");
    CHECK((settings.writable_root && settings.as_built && settings.workspace_access == access::read_only));
    CHECK((settings.termination_grace == 5ms && settings.queue_timeout == 6ms && settings.priority == -2));
    CHECK((settings.memory == 1UL << 30U && settings.cpus == 0.5 && settings.pids == 100 && !settings.file_size));
    CHECK((settings.scratch_size == 8192 && !settings.scratch_executable));
    CHECK((settings.output_limit == 2048 && settings.on_overflow == overflow::stop));

    auto expected = request::script("");
    expected.api_bridge("http://api.test").api_method("GET").api_path("/p").api_header("K", "v").allow_host("h.test");
    expected.network("n").token_audience("a").token_scope("s");
    expected.file("t", "x").file("b", "\0"s).collect("c").copy_in("host", "in").copy_out("out", "host");
    CHECK((settings.network == expected.values().network));
    CHECK((settings.files == expected.values().files));
}

TEST_CASE("a wrong value names its field") {
    std::vector<std::string> names{"script", "argv", "python", "python_base64", "stdin_base64", "files_base64"};
    for (const auto& row : all_settings()) {
        if (row.member->type != value_type::none) {
            names.push_back(row.field());
        }
    }
    for (const auto& name : names) {
        CHECK_HAS(line_with("", '"' + name + R"(": [[]])", line_trust::trusted).error, name + " must be");
    }
    for (const std::string name :
         {"memory", "pids", "file_size", "scratch_size", "output_limit", "grace_ms", "queue_timeout_ms"}) {
        for (const char* value : {"-1", "1.5", "1e30", "18446744073709551615", "true", R"("lots")", R"("-1")"}) {
            INFO(name, ": ", std::string{value});
            CHECK(line_with("", '"' + name + "\": " + value, line_trust::trusted).error.starts_with(name));
        }
    }
    for (const char* fields :
         {R"("cpus": 0)", R"("cpus": -1)", R"("cpus": 1e300)", R"("priority": 0.5)", R"("priority": 2147483648)",
          R"("scratch_size": "none")", R"("memory": "9999999999g")", R"("as_built": 1)", R"("user": 0)",
          R"("files": {"a": 1})", R"("files_base64": {"a": "!"})", R"("copy_in": [{"from": "a"}])",
          R"("copy_out": [{"from": "a", "to": "b", "mode": 1}])", R"("files": {"a": ""}, "files_base64": {"a": ""})"}) {
        CHECK_HAS(line_with("", fields, line_trust::trusted).error, first_name_in(fields));
    }
}

TEST_CASE("only a trusted line goes beyond the default options") {
    check_widens("", {R"("image": "other")",
                      R"("user": "root")",
                      R"("user": "nobody")",
                      R"("writable_root": true)",
                      R"("as_built": true)",
                      R"("workspace_mount": "/usr")",
                      R"("priority": 1)",
                      R"("grace_ms": 1)",
                      R"("memory": 536870913)",
                      R"("memory": "none")",
                      R"("cpus": 1.01)",
                      R"("cpus": "none")",
                      R"("pids": 101)",
                      R"("pids": "none")",
                      R"("disk": "11g")",
                      R"("disk": "none")",
                      R"("workspace": "/any")",
                      R"("isolation": "reuse")",
                      R"("isolation": "clean")",
                      R"("scratch_size": "65m")",
                      R"("output_limit": "2m")",
                      R"("api_bridge": "http://api.test")",
                      R"("allow_host": ["a.test"])",
                      R"("network": "n")",
                      R"("token_audience": "other")",
                      R"("token_scope": ["admin"])",
                      R"("copy_in": [{"from": "a", "to": "b"}])",
                      R"("copy_out": [{"from": "a", "to": "b"}])",
                      R"("collect": ["a","b","c","d","e","f","g","h","i","j","k","l","m","n","o","p","q"])"});
    check_allows(R"("image": "cofferdam-sandbox:latest", "user": "", "as_built": false, "memory": "512m")",
                 {R"("memory": "64m", "cpus": 0.5, "pids": 9, "file_size": 1, "scratch_size": "1m", "output_limit": 0)",
                  R"("read_only": true, "scratch_noexec": true, "stop_at_output_limit": true, "writable_root": false)",
                  R"("priority": -1, "queue_timeout_ms": 5, "files": {"a": ""}, "collect": ["a"], "copy_in": [])",
                  R"("timeout_ms": 1e7, "isolation": "fresh", "disk": "1g", "tenant": "t", "cwd": "/")"});
}

TEST_CASE("the library's default is wider than an option that narrows it") {
    const std::string options = R"("read_only": true, "scratch_noexec": true, "stop_at_output_limit": true,)"
                                R"("memory": "64m", "image": "mine", "pids": "none")";
    check_widens(options, {R"("read_only": false)", R"("scratch_noexec": false)", R"("stop_at_output_limit": false)",
                           R"("memory": "512m")", R"("image": "cofferdam-sandbox:latest")"});
    check_allows(options, {R"("pids": 100000)"});
}

TEST_CASE("a line that is not trusted cannot change its user through as_built") {
    const std::string as_nobody = R"("as_built": true, "user": "nobody")";
    check_widens(as_nobody, {R"("user": "")", R"("user": "", "as_built": false)", R"("user": "nobody:root")"});
    check_allows(as_nobody, {R"("as_built": false)", R"("writable_root": true)"});
    check_widens(R"("as_built": true)", {R"("as_built": false)"});
    check_widens(R"("writable_root": true)", {R"("as_built": true)"});
    check_allows(R"("writable_root": true)", {R"("writable_root": false)"});
}

TEST_CASE("a line that is not trusted can only narrow the network") {
    check_widens(api_options, {R"("api_bridge": "http://api.test.other")", R"("api_method": [])",
                               R"("api_method": ["GET", "POST"])", R"("api_path": [])", R"("api_path": ["/v1", "/v2"])",
                               R"("api_path": ["/v10"])", R"("api_path": ["/"])", R"("api_headers": {"Key": ""})",
                               R"("api_headers": {"Role": "admin"})", R"("token_scope": ["a", "c"])"});
    check_allows(api_options, {R"("api_method": ["get"], "api_path": ["/v1", "/v1/a"], "token_scope": ["b"])",
                               R"("api_bridge": "none")"});
    check_allows(R"("api_bridge": "http://api.test")", {R"("api_method": ["GET"], "api_path": ["/a"])"});

    const std::string hosts = R"("allow_host": ["*.a.test", "b.test:443"], "network": "n")";
    check_widens(hosts, {R"("allow_host": ["a.test"])", R"("allow_host": ["*.test"])", R"("allow_host": ["xa.test"])",
                         R"("allow_host": ["x.a.test:22"])", R"("allow_host": ["b.test"])",
                         R"("allow_host": ["*.b.test:443"])", R"("network": "m")"});
    check_allows(hosts, {R"("allow_host": [], "network": "none")", R"("allow_host": ["X.a.test:80", "*.y.a.test"])"});
}

TEST_CASE("the options' headers go to the options' API, and to no other") {
    const auto network_with = [](const char* fields) {
        return line_with(api_options, fields, line_trust::trusted).own.values().network;
    };
    CHECK(network_with(R"("api_headers": {}, "api_bridge": "http://api.test")").api_headers.contains("Key"));
    const auto other = network_with(R"("api_headers": {"Own": "o"}, "api_bridge": "http://other.test")");
    CHECK((other.api_headers.size() == 1 && other.api_headers.contains("Own") && other.api_paths.size() == 1));
    CHECK((network_with(R"("api_bridge": "none", "token_scope": [])") == request::networking{}));
}

TEST_CASE("a sandbox's container fields may only be repeated") {
    const auto opened_with = request_of(R"("memory": "1g", "as_built": true, "allow_host": ["a.test"])");
    const auto difference = [&](const char* fields) {
        const auto asked = overlay(opened_with, request_of(fields));
        const auto* row = container_difference(asked.values(), opened_with.values(), opened_with.values());
        return row != nullptr ? row->field() : "";
    };
    CHECK(difference(R"("memory": 1073741824, "writable_root": true)").empty());
    for (const char* fields : {R"("memory": "512m")", R"("as_built": false)", R"("allow_host": [])"}) {
        CHECK(difference(fields) == first_name_in(fields));
    }
}

TEST_CASE("a request's own value wins even if it is the default, and an empty text is none") {
    const auto base =
        request{}.timeout(5s).cwd("/tmp").env("A", "1").env("B", "1").preload("json").writable_root(false);
    const auto laid = overlay(base, request::script("a").timeout(30s).cwd("").env("B", "2").preload("re").as_built());
    const auto& values = laid.values();
    CHECK((values.script == "a" && values.timeout == 30s && values.cwd == "/tmp"));
    CHECK(values.env.at("A") + values.env.at("B") + join(values.preload) == "12re");
    CHECK_FALSE(is_set(values, values.writable_root));
    CHECK(overlay(request{}.cwd("/other"), laid).values().cwd == "/tmp");
}

TEST_CASE("a snapshot line has a sandbox, does nothing else, and must be trusted") {
    const auto parse = [](const std::string& fields, line_trust trust = line_trust::trusted) {
        return batch::parser{{}, 4096, 8, trust == line_trust::trusted}.feed('{' + fields + "}\n").at(0);
    };
    const std::string line = R"("sandbox": "a", "snapshot": "saved:1")";
    CHECK(parse(line).snapshot == "saved:1");
    CHECK_HAS(parse(line, line_trust::untrusted).error, "snapshot asks for more");
    CHECK_HAS(parse(R"("snapshot": "saved:1")").error, "snapshot needs a sandbox");
    CHECK_HAS(parse(R"("sandbox": "a", "snapshot": "")").error, "snapshot must be a name");
    CHECK_HAS(parse(line + R"(, "close": true)").error, "a line of its own");
    CHECK_HAS(parse(line + R"(, "script": "")").error, "runs nothing");
    CHECK_HAS(parse(line + R"(, "collect": ["a"])").error, "transfers no files");
}
