// Fuzzes what a service reads: its files, a request's target and body, archives, and whole connections.

#include "base/json.hpp"
#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "filetree/tree_deleter.hpp"
#include "fuzz/targets.hpp"
#include "service/archive.hpp"
#include "service/code_format.hpp"
#include "service/transport/http_connection.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/connect_pair.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include <fstream>

#include <fcntl.h>

namespace fuzz {
namespace {

using namespace cofferdam;
namespace fs = std::filesystem;

struct temporary_folder {
    temporary_folder() { fs::create_directory(path); }
    temporary_folder(const temporary_folder&) = delete;
    temporary_folder& operator=(const temporary_folder&) = delete;
    ~temporary_folder() { filetree::remove_tree(AT_FDCWD, path); }

    fs::path path = fs::temp_directory_path() / ("cofferdam-fuzz-" + random_name());
};

/// Returns whether `parse` accepts its input.
bool is_accepted(const std::function<void()>& parse) {
    try {
        parse();
        return true;
    } catch (const std::invalid_argument&) {
        return false;
    }
}

bool check_service_files(std::string_view input) {
    const auto keys = [&] {
        const auto records = service::parse_keys(input);
        for (const auto& record : records) {
            service::tenant owner;
            const service::grant key{record, owner, {}};
            require(key.defaults.values().tenant == record.tenant && !key.defaults.values().workspace);
        }
        const auto written = service::format_keys(records);
        require(service::parse_keys(written).size() == records.size());
    };
    const auto languages = [&] {
        for (const auto& [name, steps] : service::parse_languages(input)) {
            require(!steps.file.empty() && steps.run.values().tenant.empty());
        }
    };
    const auto code = [&] {
        const auto parsed = parse_json(input);
        const auto asked = service::read_code_request(parsed.is_object() ? parsed.get_object() : boost::json::object{});
        require(asked.run_timeout.count() > 0 && asked.compile_timeout.count() > 0 && asked.memory != 0U);
    };
    return is_accepted(keys) || is_accepted(languages) || is_accepted(code);
}

/// Gives each header its checksum, which a mutation would hardly ever get right.
std::string with_checksums(std::string tar) {
    for (std::size_t at = 0; at + 512 <= tar.size(); at += 512) {
        if (tar.compare(at + 257, 5, "ustar") == 0) {
            tar.replace(at + 148, 8, 8, ' ');
            unsigned sum = 0;
            for (const char byte : std::string_view{tar}.substr(at, 512)) {
                sum += static_cast<unsigned char>(byte);
            }
            for (std::size_t digit = 0; digit < 7; ++digit, sum /= 8) {
                tar[at + 154 - digit] = static_cast<char>('0' + (sum % 8));
            }
        }
    }
    return tar;
}

bool check_service_archive(std::string_view input) {
    const temporary_folder outer;
    const auto inner = outer.path / "inner";
    fs::create_directory(inner);
    const scope_exit check_outside{[&] {
        if (std::distance(fs::directory_iterator{outer.path}, {}) != 1) {
            std::abort();
        }
    }};
    try {
        return is_accepted([&] {
            service::unpack_archive(with_checksums(std::string{input}), inner);
            require(service::pack_archive(inner, 1UL << 20U).size() % 512 == 0);
        });
    } catch (const std::system_error&) {
        return false;
    }
}

std::string sample_archive() {
    const temporary_folder folder;
    fs::create_directory(folder.path / "a");
    std::ofstream{folder.path / "a/b"} << "text";
    fs::create_symlink("..", folder.path / "c");
    auto tar = service::pack_archive(folder.path, SIZE_MAX);
    // The extended headers have only times, which would differ from run to run.
    for (std::size_t at = 0; at < tar.size(); at += 512) {
        if (tar[at + 156] == 'x') {
            tar.erase(at, 1024);
        }
    }
    return tar;
}

/// Sends the input to a service as one connection's bytes. Its runner is shut down, so no call reaches an engine.
bool check_service_connection(std::string_view input) {
    static const temporary_folder folder;
    static const bool has_key = [] {
        std::ofstream{folder.path / "keys"} << R"({"version":1,"keys":[{"tenant":"t","sha256":")"
                                            << service::hash_of_key("KEY") << "\"}]}";
        return true;
    }();
    asio::io_context context{1};
    options settings;
    settings.docker_program = "/nonexistent";
    runner commands{context.get_executor(), policy::allow_all(), settings};
    commands.async_shutdown([](error_code) {});
    service::configuration config;
    config.key_file = folder.path / "keys";
    static const auto languages = service::parse_languages();
    config.languages = languages;
    config.max_body = config.session.max_line = config.session.max_call_bytes = 1UL << 20U;
    config.make_tools = [&](const service::grant&) { return tools::registry{context.get_executor()}; };
    service::tenant_table tenants;
    service::state shared{commands, tenants, std::move(config)};
    const service::peers none{{}, {}, nullptr};
    service::http_context service{shared, none, nullptr, {}};

    asio::local::stream_protocol::socket client{context};
    asio::local::stream_protocol::socket accepted{context};
    asio::local::connect_pair(client, accepted);
    service::connection link{{context, asio::ip::tcp::v4(), accepted.release()}};
    asio::write(client, asio::buffer(input));
    client.shutdown(asio::socket_base::shutdown_send);
    std::string answers;
    asio::async_read(client, asio::dynamic_buffer(answers), [](error_code, std::size_t) {});
    background_task serving{context.get_executor(), service::serve_http_client(service, link)};
    while (!serving.done()) {
        context.run_one();
    }
    link.stream.close();
    context.run();
    shared.staging.remove();

    const auto& owner = tenants.by_name.at("t");
    require(has_key && owner.connections == 0 && owner.input_bytes == 0 && owner.unread_bytes == 0);
    require(answers.empty() || answers.starts_with("HTTP/1."));
    const bool is_served =
        answers.starts_with("HTTP/1.1 101") || contains(answers, "pong") || contains(answers, "shut");
    require(!is_served || contains(input, "KEY"));
    return is_served;
}

std::string posted(const std::string& path, const std::string& body) {
    return "POST /k/KEY" + path + " HTTP/1.1\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

/// Returns a WebSocket's handshake and one short text message for each call, with a mask that changes nothing.
std::string upgraded(std::initializer_list<std::string> calls) {
    std::string bytes =
        "GET /v1/rpc?sandbox=a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer KEY\r\nUpgrade: websocket\r\n"
        "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    for (int id = 0; const auto& call : calls) {
        const auto text = R"({"jsonrpc":"2.0","id":)" + std::to_string(++id) + R"(,"method":)" + call + '}';
        bytes.append({'\x81', static_cast<char>(0x80 + text.size()), 0, 0, 0, 0}).append(text);
    }
    return bytes;
}

} // namespace

target service_files() {
    return {"service_files",
            check_service_files,
            {R"({"version":1,"keys":[{"sha256":")" + std::string(64, 'a') +
                 R"(","tenant":"t","operator":true,"images":["a*"],"max_runs":2,)"
                 R"("bounds":{"cpus":0.5,"memory":"6m","timeout_ms":5,"pids":"none","allow_host":["*.a:1"]}}]})",
             R"({"go":{"file":"a","image":"b","compile":{"argv":["c"],"collect":["d"]},)"
             R"("run":{"script":"e"},"check":{"python":""}}})",
             R"({"language":"c","code":"","stdin":"a","run_timeout":0.5,"memory_limit_MB":-1,)"
             R"("files":{"a":"AA==","b":null},"fetch_files":["a"]})"}};
}

target service_archive() {
    return {"service_archive", check_service_archive, {sample_archive()}};
}

target service_connection() {
    const std::string ping = "GET /v1/ping?a=b HTTP/1.1\r\nAuthorization: bearer KEY\r\n\r\n";
    return {
        "service_connection",
        check_service_connection,
        {ping + "GET /k/KEY/v1/sandboxes/a-b/ports/80 HTTP/1.1\r\n\r\nHEAD /readyz HTTP/1.0\r\n\r\n",
         ping + posted("/v1/run", R"({"argv":["ls"],"memory":"64m","image":"cofferdam-sandbox"})") +
             posted("/run_code", R"({"language":"c","code":"","files":{"a":"AA=="}})"),
         ping + posted("/mcp", R"({"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"1"}})") +
             "POST /k/KEY/mcp HTTP/1.1\r\nMcp-Session-Id: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
         upgraded({R"("run","params":{"script":"","copy_out":[{"from":"a"}]})", R"("sandbox.list")",
                   R"("start","params":{"script":"","copy_in":[{"to":"a","archive_base64":"AAAA"}]})",
                   R"("workspace.remove","params":{"tenant":"t"})", R"("sandbox.attach","params":{"id":"a"})",
                   R"("sandbox.open","params":{"label":"a"})", R"("shutdown","params":{"within_ms":1})"})}};
}

} // namespace fuzz
