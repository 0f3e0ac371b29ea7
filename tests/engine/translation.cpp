// The parts of the engines that need no engine.

#include "engine/docker/translation.hpp"

#include "engine/docker/attach_stream.hpp"
#include "engine/docker/docker_engine.hpp"
#include "engine/docker/http_client.hpp"
#include "testing/shell.hpp"

#include <algorithm>

using namespace cofferdam;
using namespace std::string_literals;

TEST_CASE("a request's text stays one argument of docker's") {
    const auto asked = request::script("secret").env("TOKEN", "secret").cpus(0.05);
    const auto words = docker_arguments(make_spec(asked.values(), host_folder{"/a,readonly \"b\"", 1, 2, 0, 0}), {});
    CHECK(std::ranges::count(words,
                             R"(--mount=type=bind,"source=/a,readonly ""b""/","target=/home/agent/workspace")") == 1);
    CHECK(std::ranges::count(words, "--cpus=0.050000000") == 1);
    CHECK(std::ranges::count(words, "--pull=never") == 1);
    // Other users can read a process's arguments.
    CHECK(std::ranges::none_of(words, [](const auto& word) { return contains(word, "secret"); }));
}

TEST_CASE("the attach stream survives a split at every byte") {
    const auto wire =
        "\1\0\0\0\0\0\0\3abc\2\0\0\0\0\0\0\4oops\1\0\0\0\0\0\0\0\1\0\0\0\0\0\1\0"s + std::string(256, 'z');
    for (std::size_t cut = 0; cut <= wire.size(); ++cut) {
        attach_stream stream;
        std::string out;
        for (auto part : {wire.substr(0, cut), wire.substr(cut)}) {
            out += part.substr(0, stream.extract(part));
        }
        CHECK(out == "abc" + std::string(256, 'z'));
        CHECK(stream.errors() == "oops");
    }
}

TEST_CASE("the API version is one that both sides speak") {
    CHECK(negotiate_version(R"({"ApiVersion": "1.41", "MinAPIVersion": "1.12"})") == "1.41");
    CHECK(negotiate_version(R"({"ApiVersion": "1.52", "MinAPIVersion": "1.44"})") == "1.44");
    CHECK(negotiate_version(R"({"ApiVersion": "1.60", "MinAPIVersion": "1.50"})") == "1.50");
    CHECK_THROWS_WITH(negotiate_version(R"({"ApiVersion": "1.40"})"), doctest::Contains("1.41"));
    CHECK_THROWS(negotiate_version("<html>"));
}

TEST_CASE("an engine that the guest cannot run on is named") {
    CHECK_THROWS_WITH(parse_docker_info(R"({"ServerVersion": "27", "OSType": "linux", "Architecture": "s390x"})"),
                      doctest::Contains("s390x"));
    CHECK_THROWS_WITH(parse_docker_info(R"({"ServerErrors": ["Cannot connect"]})"), "Cannot connect");
    CHECK_THROWS_WITH(parse_docker_info("rubbish"), doctest::Contains("rubbish"));
}

TEST_CASE("only a dead owner's container is a leftover") {
    const auto us = this_owner();
    const auto scope = us.substr(0, us.find(':'));
    const auto leftover = [&](const std::string& owner, const std::string& state) {
        return is_leftover({{"name", owner, "0"}, state}, us, std::chrono::system_clock::now());
    };
    CHECK_FALSE(leftover(us, "created"));
    CHECK(leftover(us + '0', "running"));
    CHECK(leftover(scope + ":2147483647:1", "running"));
    CHECK_FALSE(leftover(scope + ":-1:1", "running"));
    CHECK_FALSE(leftover("elsewhere:2147483647:1", "running"));
    CHECK(leftover("elsewhere:2147483647:1", "created"));
}
