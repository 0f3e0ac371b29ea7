// Fuzzes the input of `batch`, `mcp` and `serve`.

#include "base/json.hpp"
#include "base/text.hpp"
#include "fuzz/targets.hpp"
#include "mcp/server.hpp"
#include "rpc/transfer.hpp"
#include "serve/server.hpp"
#include "testing/batch_parser.hpp"

#include <boost/asio/io_context.hpp>

namespace fuzz {
namespace {

using namespace cofferdam;
namespace json = boost::json;

constexpr std::size_t max_line = 512;

/// Parses a batch, and returns its lines as text for comparison.
std::string read_batch(std::string_view input, bool split, bool& any_good) {
    cofferdam::batch::parser parser{{}, max_line, 8};
    auto parts = parts_of(input, split);
    parts.emplace_back();
    std::string parsed;
    std::uint64_t last = 0;
    for (const auto part : parts) {
        for (const auto& line : parser.feed(part)) {
            require(line.number > std::exchange(last, line.number) && line.size <= max_line);
            const auto id = parse_json(line.id);
            require(line.id == "null" || id.is_string() || id.is_number());
            const auto& settings = line.own.values();
            require(!(settings.script && !settings.argv.empty()) && !(line.closes && line.sandbox.empty()));
            require(line.error.empty() || (!settings.script && settings.argv.empty() && !contains(line.error, "\n")));
            // No line is trusted here, and the options are the defaults.
            const request::settings options;
            require(settings.image == options.image && settings.user.empty() && !settings.has_writable_root());
            require(settings.memory && settings.memory <= options.memory && !settings.network.any());
            require(settings.files.copied_in.empty() && settings.files.copied_out.empty() && line.snapshot.empty());
            any_good = any_good || line.error.empty();
            parsed += join(std::vector{line.id, line.error, line.sandbox, settings.script.value_or(""),
                                       join(settings.argv), settings.input.value_or(""), std::to_string(line.number)});
        }
    }
    return parsed;
}

bool check_batch(std::string_view input) {
    bool any_good = false;
    const auto whole = read_batch(input, false, any_good);
    require(read_batch(input, true, any_good) == whole);
    return any_good;
}

boost::asio::awaitable<tools::answer> echo(json::object arguments, tools::context /*call*/) {
    co_return tools::answer::of(std::move(arguments));
}

/// Tells whether a response has a result of the form that its protocol allows.
using result_test = bool (*)(const json::value& response);

/// Checks the form of a response, and returns whether it is a result rather than an error.
bool check_response(const json::value& response, result_test has_result) {
    const auto& id = member(response, "id");
    const bool is_result = has_result(response);
    require(member(response, "jsonrpc") == "2.0");
    require(is_result != member(member(response, "error"), "code").is_int64());
    require(id.is_string() || id.is_number() || (id.is_null() && !is_result));
    return is_result;
}

/// Gives a server its input, and takes its messages.
struct fuzz_client {
    rpc::message_sink sink() {
        return [this](const rpc::message& whole) { sent.push_back(rpc::to_json(whole)); };
    }

    /// Sends each line of `input`, checks the answers, and returns whether any has a result.
    bool check(rpc::endpoint& server, std::string_view input, result_test has_result) {
        rpc::transfer_splitter splitter{SIZE_MAX, 1UL << 20U};
        const auto lines = splitter.feed(std::string{input} + '\n');
        for (const auto& line : lines) {
            server.parse(line, 8)();
        }
        context.run();
        require(server.calls.size() == 0 && sent.size() <= lines.size());

        bool any_result = false;
        for (const auto& text : sent) {
            require(!contains(text, "\n"));
            const auto message = parse_json(text);
            for (const auto& response : message.is_array() ? items(message) : std::span{&message, 1}) {
                any_result = check_response(response, has_result) || any_result;
            }
        }
        return any_result;
    }

    boost::asio::io_context context{1};
    std::vector<std::string> sent;
};

bool check_mcp(std::string_view input) {
    fuzz_client client;
    tools::registry registry{client.context.get_executor()};
    registry.add({"echo", "", {{"type", "object"}}, echo});
    cofferdam::mcp::server server{registry, "1", client.sink()};
    return client.check(server, input,
                        [](const json::value& response) { return member(response, "result").is_object(); });
}

bool check_serve(std::string_view input) {
    fuzz_client client;
    // The runner is shut down first and no request is trusted, so no call reaches an engine or the host's files.
    options settings;
    settings.docker_program = "/nonexistent";
    runner commands{client.context.get_executor(), policy::allow_all(), settings};
    commands.async_shutdown([](error_code) {});
    cofferdam::serve::session state{commands, {}};
    cofferdam::serve::server server{state, cofferdam::serve::local_methods(), client.sink()};
    return client.check(server, input, [](const json::value& response) {
        return response.is_object() && response.get_object().contains("result");
    });
}

std::string call(const std::string& rest) {
    return R"({"jsonrpc":"2.0",)" + rest + '}';
}

} // namespace

target batch() {
    return {"batch",
            check_batch,
            {"\xef\xbb\xbf{\"id\":1.5e3,\"script\":\"ls \\u00e9\",\"timeout_ms\":5,\"env\":{\"A\":\"b\"}}\r\n\n",
             R"({"id":"a","argv":["cat"],"stdin_base64":"AAE=","isolation":"fresh","tenant":"t","cwd":null})",
             R"({"script":"","memory":"64m","cpus":0.5,"pids":9,"user":"","as_built":false,"network":"none",)"
             R"("allow_host":[],"files":{"a":"b"},"collect":["a"],"copy_in":[],"snapshot":null})",
             R"({"sandbox":"s","shell":"main","script":"cd","stdin":"x","tenant":"t"})"
             "\n"
             R"({"sandbox":"s","close":true})"}};
}

target mcp() {
    const auto handshake = call(R"("id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"})") + '\n';
    const auto echoes = call(R"("id":1,"method":"tools/call","params":{"name":"echo","arguments":{"a":[1.5,null]}})");
    return {"mcp",
            check_mcp,
            {handshake + echoes + '\n' + call(R"("method":"notifications/cancelled","params":{"requestId":1})"),
             handshake + '[' + echoes + ',' + call(R"("id":"\ud83d\ude00","method":"ping")") + ']',
             call(R"("id":2.50,"method":"tools/list","params":{"_meta":{"cofferdam/intent":"server/discover",)"
                  R"("io.modelcontextprotocol/protocolVersion":"2026-07-28",)"
                  R"("io.modelcontextprotocol/clientCapabilities":{}}})")}};
}

target serve() {
    const auto run = call(R"("id":1,"method":"run","params":{"argv":["ls"],"stdin_base64":"AA==","memory":"64m"})");
    return {
        "serve",
        check_serve,
        {call(R"("id":"a","method":"initialize")") + '\n' + run + '\n' + call(R"("method":"cancel","params":{"id":1})"),
         '[' + run + ',' + call(R"("id":2.5,"method":"start","params":{"python":"1"})") + ']',
         call(R"("id":3,"method":"sandbox.open","params":{"lifetime_ms":5})") + '\n' +
             call(R"("id":4,"method":"file.write","params":{"sandbox":1,"path":"a","data":"","mode":"755"})") + '\n' +
             call(R"("id":5,"method":"command.signal","params":{"command":1,"signal":9})") + '\n' +
             call(R"("id":6,"method":"release","params":{"handle":1})")}};
}

} // namespace fuzz
