// An HTTP server on loopback that grades submissions in C or Python. It prints its port. See README.md.
// It has no authentication, and believes the tenant that a submission names.
//
// usage: example_judge IMAGE

#include "grading.hpp"

#include <cofferdam/exceptions.hpp>

#include <boost/asio.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <boost/json.hpp>

#include <iostream>

namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
namespace json = boost::json;
using asio::ip::tcp;
using namespace std::chrono_literals;

using response = http::response<http::string_body>;

constexpr auto no_throw = asio::as_tuple(asio::use_awaitable);
constexpr auto client_timeout = 10s;
constexpr auto drain_timeout = 30s;

void require(bool holds, const std::string& rule) {
    if (!holds) {
        throw std::invalid_argument{rule};
    }
}

std::string text_at(const json::value& object, const std::string& name) {
    const auto* value = object.is_object() ? object.get_object().if_contains(name) : nullptr;
    require(value != nullptr && value->is_string(), name + " must be a string");
    return std::string{value->get_string()};
}

std::int64_t number_at(const json::object& fields, const std::string& name, std::int64_t by_default, std::int64_t min,
                       std::int64_t max) {
    const auto* value = fields.if_contains(name);
    require(value == nullptr || (value->is_int64() && value->get_int64() >= min && value->get_int64() <= max),
            name + " must be a whole number from " + std::to_string(min) + " to " + std::to_string(max));
    return value != nullptr ? value->get_int64() : by_default;
}

judge::submission parse_submission(const std::string& body) {
    cofferdam::error_code error;
    const auto parsed = json::parse(body, error);
    require(!error && parsed.is_object(), "the body must be a JSON object");
    const auto& fields = parsed.get_object();

    judge::submission entry;
    entry.tenant = text_at(parsed, "tenant");
    require(!entry.tenant.empty(), "tenant must not be empty");
    const auto language = text_at(parsed, "language");
    require(language == "c" || language == "python", "language must be c or python");
    entry.language = language == "c" ? judge::language::c : judge::language::python;
    entry.source = text_at(parsed, "source");
    require(entry.source.size() <= 64UL << 10U && entry.source.find('\0') == std::string::npos,
            "source must be at most 64 KiB, with no NUL");
    entry.cpu_time = std::chrono::milliseconds{number_at(fields, "cpu_time_ms", 1000, 1, 10'000)};
    entry.memory = static_cast<std::uint64_t>(number_at(fields, "memory_mib", 64, 32, 1024)) << 20U;

    const auto* cases = fields.contains("cases") ? fields.at("cases").if_array() : nullptr;
    require(cases != nullptr && !cases->empty() && cases->size() <= 100, "cases must be an array of 1 to 100 objects");
    for (const auto& test : *cases) {
        entry.cases.push_back({text_at(test, "input"), text_at(test, "output")});
    }
    return entry;
}

json::object to_json(const judge::grade_report& report) {
    json::array cases;
    for (const auto& test : report.cases) {
        cases.push_back({{"verdict", test.verdict},
                         {"cpu_ms", test.cpu.count() / 1000},
                         {"peak_memory_bytes", test.peak_memory_bytes}});
    }
    // A compiler repeats pieces of the source, and may cut a character in two.
    auto output = report.compiler_output;
    std::ranges::replace_if(output, [](unsigned char byte) { return byte > 127; }, '?');
    return {{"compiler_output", output}, {"cases", std::move(cases)}};
}

response make_response(http::status status, const json::object& body) {
    response answer{status, 11, json::serialize(body) + '\n'};
    answer.set(http::field::content_type, "application/json");
    answer.keep_alive(false);
    answer.prepare_payload();
    return answer;
}

response error_response(http::status status, std::string_view cause) {
    return make_response(status, {{"error", cause}});
}

asio::awaitable<void> until_client_leaves(tcp::socket& client) {
    std::array<char, 256> ignored{};
    for (;;) {
        const auto [error, size] = co_await client.async_read_some(asio::buffer(ignored), no_throw);
        if (error) {
            co_return;
        }
    }
}

cofferdam::options logging_options() {
    auto options = judge::runner_options();
    options.observer = [](const cofferdam::run_event& event) {
        if (event.type == cofferdam::run_event::kind::started) {
            std::cout << event.run_id << " started\n" << std::flush;
        } else if (event.outcome != nullptr) {
            std::cout << event.run_id << ' ' << to_string(event.outcome->status) << '\n' << std::flush;
        }
    };
    return options;
}

class server {
public:
    server(asio::io_context& context, std::string image)
        : image_(std::move(image)), runner_(context.get_executor(), cofferdam::policy::allow_all(), logging_options()),
          acceptor_(context, {asio::ip::address_v4::loopback(), 0}), signals_(context, SIGINT, SIGTERM),
          drained_(context) {}

    /// Serves until a signal comes, and then finishes the submissions that it has.
    asio::awaitable<void> run() {
        std::cout << acceptor_.local_endpoint().port() << '\n' << std::flush;
        signals_.async_wait([this](cofferdam::error_code, int) { acceptor_.close(); });
        while (acceptor_.is_open()) {
            auto [error, client] = co_await acceptor_.async_accept(no_throw);
            if (!error) {
                ++clients_;
                asio::co_spawn(acceptor_.get_executor(), serve(std::move(client)), [this](const std::exception_ptr&) {
                    if (--clients_ == 0) {
                        drained_.cancel();
                    }
                });
            } else if (acceptor_.is_open()) {
                // The process is out of descriptors, until a client has been answered.
                asio::steady_timer pause{acceptor_.get_executor(), 100ms};
                co_await pause.async_wait(no_throw);
            }
        }
        // A submission that is being compiled has further runs to make, so the runner is shut down only afterwards.
        if (clients_ > 0) {
            drained_.expires_after(drain_timeout);
            co_await drained_.async_wait(no_throw);
        }
        co_await runner_.async_shutdown(cofferdam::shutdown_mode::cancel);
    }

private:
    /// `||` waits for the first success, so this reports errors by returning.
    asio::awaitable<response> answer(http::request<http::string_body> request) {
        // A web page can post to loopback too. Browsers mark such requests with an Origin header.
        if (request.method() != http::verb::post || request.count(http::field::origin) != 0) {
            co_return error_response(http::status::bad_request, "send a POST, and not from a web page");
        }
        try {
            auto entry = parse_submission(request.body());
            const auto report = co_await judge::grade(runner_, image_, std::move(entry));
            co_return make_response(http::status::ok, to_json(report));
        } catch (const std::invalid_argument& thrown) {
            co_return error_response(http::status::bad_request, thrown.what());
        } catch (const cofferdam::operation_error& thrown) {
            co_return error_response(http::status::service_unavailable, thrown.cause());
        } catch (const std::exception& thrown) {
            co_return error_response(http::status::internal_server_error, thrown.what());
        }
    }

    asio::awaitable<void> serve(tcp::socket socket) {
        using namespace asio::experimental::awaitable_operators;
        boost::beast::tcp_stream client{std::move(socket)};
        boost::beast::flat_buffer buffer;
        http::request_parser<http::string_body> parser;
        parser.body_limit(16UL << 20U);
        client.expires_after(client_timeout);
        const auto [error, size] = co_await http::async_read(client, buffer, parser, no_throw);

        std::variant<response, std::monostate> first = error_response(http::status::bad_request, error.message());
        if (!error) {
            first = co_await (answer(parser.release()) || until_client_leaves(client.socket()));
        }
        if (auto* reply = std::get_if<response>(&first)) {
            client.expires_after(client_timeout);
            co_await http::async_write(client, *reply, no_throw);
        }
    }

    std::string image_;
    cofferdam::runner runner_;
    tcp::acceptor acceptor_;
    asio::signal_set signals_;
    asio::steady_timer drained_; ///< Cancelled when the last client has been answered.
    std::size_t clients_ = 0;
};

} // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: example_judge IMAGE\n";
        return 2;
    }
    asio::io_context context;
    server judge_server{context, argv[1]};
    int exit_code = 0;
    asio::co_spawn(context, judge_server.run(), [&](const std::exception_ptr& thrown) { exit_code = thrown ? 1 : 0; });
    context.run();
    return exit_code;
}
