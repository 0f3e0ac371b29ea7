// The parts of the engines that need no engine.

#include "engine/docker/translation.hpp"

#include "engine/docker/attach_stream.hpp"
#include "engine/docker/platform.hpp"
#include "engine/docker/responses.hpp"
#include "testing/shell.hpp"

#include <algorithm>

using namespace cofferdam;
using namespace std::string_literals;

TEST_CASE("a request's text stays one argument of docker's") {
    const auto req = request::script("secret").env("TOKEN", "secret").cpus(0.05);
    const auto arguments = docker_arguments(make_spec(req.values(), host_folder{"/a,readonly \"b\"", 1, 2, 0, 0}), {});
    CHECK(std::ranges::count(arguments,
                             R"(--mount=type=bind,"source=/a,readonly ""b""/","target=/home/agent/workspace")") == 1);
    CHECK(std::ranges::count(arguments, "--cpus=0.050000000") == 1);
    CHECK(std::ranges::count(arguments, "--pull=never") == 1);
    // Other users can read a process's arguments.
    CHECK(std::ranges::none_of(arguments, [](const auto& argument) { return contains(argument, "secret"); }));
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
    const auto current_owner = this_owner();
    const auto scope = current_owner.substr(0, current_owner.find(':'));
    const auto leftover = [&](const std::string& owner, const std::string& state) {
        return is_leftover({{"name", owner, "0"}, state}, current_owner, std::chrono::system_clock::now());
    };
    CHECK_FALSE(leftover(current_owner, "created"));
    CHECK(leftover(current_owner + '0', "running"));
    CHECK(leftover(scope + ":2147483647:1", "running"));
    CHECK_FALSE(leftover(scope + ":-1:1", "running"));
    CHECK_FALSE(leftover("elsewhere:2147483647:1", "running"));
    CHECK(leftover("elsewhere:2147483647:1", "created"));
}
