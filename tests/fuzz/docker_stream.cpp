// Fuzzes the parsers of what a Docker engine sends.

#include "engine/docker/attach_stream.hpp"
#include "engine/docker/platform.hpp"
#include "engine/docker/responses.hpp"
#include "fuzz/targets.hpp"

#include <stdexcept>

namespace fuzz {
namespace {

using namespace cofferdam;

/// Returns stdout and stderr, as found by a reference parser that has all the bytes at once.
std::pair<std::string, std::string> streams_of(std::string_view input) {
    std::pair<std::string, std::string> streams;
    while (input.size() >= 8) {
        std::size_t size = 0;
        for (const char byte : input.substr(4, 4)) {
            size = (size * 256) + static_cast<unsigned char>(byte);
        }
        const auto block = input.substr(8, size);
        (input.front() == 1 ? streams.first : streams.second) += block;
        input.remove_prefix(8 + block.size());
    }
    return streams;
}

template <class Parser>
bool parses(Parser parse, std::string_view answer) {
    try {
        parse(answer);
        return true;
    } catch (const std::runtime_error& refusal) {
        require(std::string_view{refusal.what()}.find('\n') == std::string_view::npos);
        return false;
    }
}

bool check(std::string_view input) {
    const auto [out, errors] = streams_of(input);
    for (const bool split : {false, true}) {
        attach_stream stream;
        std::string extracted;
        for (const auto part : parts_of(input, split)) {
            std::string bytes{part};
            extracted.append(bytes, 0, stream.extract(bytes));
        }
        require(extracted == out);
        require(stream.errors() == errors.substr(0, 4096));
    }
    const bool is_answer =
        parses(parse_docker_info, input) || parses(parse_docker_network, input) || parses(negotiate_version, input);
    return is_answer || !out.empty();
}

} // namespace

target docker_stream() {
    using namespace std::string_literals;
    return {"docker_stream",
            check,
            {"\1\0\0\0\0\0\0\5hello\2\0\0\0\0\0\0\4oops\1\0\0\0\0\0\0\0\1\0\0\0\0\0\1\0cut off"s,
             R"({"ServerVersion":"27","OSType":"linux","Architecture":"x86_64","SecurityOptions":["name=seccomp"],)"
             R"("ServerErrors":[],"ApiVersion":"1.47","MinAPIVersion":"1.24"})",
             R"({"host":{"arch":"amd64","os":"linux","cgroupControllers":["cpu"],"security":{"rootless":true}},)"
             R"("version":{"Version":"4"},"ApiVersion":"1.41"})",
             R"({"Name":"n","Id":"1","Driver":"bridge","IPAM":{"Config":[{"Gateway":"192.0.2.1/24"}]}})"}};
}

} // namespace fuzz
