#include "engine/docker/snapshot_format.hpp"

#include "base/json.hpp"
#include "base/text.hpp"

#include <boost/json/serialize.hpp>

#include <algorithm>
#include <charconv>

namespace cofferdam {
namespace {

namespace json = boost::json;

constexpr std::string_view fork_comment = "cofferdam-fork";

/// On Docker, an image that is built on another does not inherit its comment. On Podman it does, so there the comment
/// also has the length of the history, which only Podman lists.
std::string comment_for_history(std::size_t steps) {
    return "cofferdam-snapshot" + (steps > 0 ? "-step-" + std::to_string(steps) : "");
}

std::map<std::string, std::string> snapshot_labels(const snapshot_plan& plan) {
    const auto& origin = plan.origin;
    const auto owner = plan.fork_owner.value_or(container_identity{});
    const auto created = std::chrono::floor<std::chrono::milliseconds>(origin.created.time_since_epoch());
    return {{std::string{snapshot_label}, origin.name},
            {std::string{snapshot_created_label}, std::to_string(created.count())},
            {std::string{owner_label}, owner.owner},
            {std::string{created_label}, owner.created}};
}

/// Returns the "User" or the "WorkingDir" for the snapshot. `meaning_of_empty` is what the engine does without one.
std::string restored_text(const json::value& base, const json::value& running, std::string_view key,
                          const char* meaning_of_empty) {
    const auto text = text_of(member(base, key));
    return text.empty() && !text_of(member(running, key)).empty() ? meaning_of_empty : text;
}

/// Makes `text` one literal word of a Dockerfile instruction, by escaping each of the `special` characters.
std::string dockerfile_word(std::string_view text, std::string_view special) {
    if (text.find_first_of("\r\n") != std::string_view::npos) {
        throw std::runtime_error{"the client cannot restore the image's setting " + quote(text) +
                                 ", which has a line break; the docker-api engine can"};
    }
    std::string word;
    for (const char c : text) {
        word.append(special.find(c) != std::string_view::npos ? 1 : 0, '\\').push_back(c);
    }
    // The end of a line loses its white space, and a backslash there would continue the line.
    return word + (word.ends_with('\\') || word.ends_with(' ') || word.ends_with('\t') ? "\"\"" : "");
}

/// For an instruction that takes the rest of the line.
std::string dockerfile_text(std::string_view text) {
    return dockerfile_word(text, R"(\$"')");
}

/// For an instruction that takes a list of NAME=VALUE.
std::string dockerfile_pair(std::string_view pair) {
    return dockerfile_word(pair, "\\$\"' \t");
}

std::string dockerfile_list(std::span<const json::value> words) {
    return json::serialize(json::array(words.begin(), words.end()));
}

/// Returns the instruction for a "Healthcheck" whose test is "CMD" or "CMD-SHELL" and at least one more word.
std::string health_check_instruction(const json::value& check) {
    std::string instruction = "HEALTHCHECK";
    const auto add_option = [&](std::string_view key, const std::string& option, const char* unit) {
        if (const auto* number = member(check, key).if_int64(); number != nullptr && *number > 0) {
            instruction += " --" + option + '=' + std::to_string(*number) + unit;
        }
    };
    add_option("Interval", "interval", "ns");
    add_option("Timeout", "timeout", "ns");
    add_option("StartPeriod", "start-period", "ns");
    add_option("StartInterval", "start-interval", "ns");
    add_option("Retries", "retries", "");
    const auto test = items(member(check, "Test"));
    if (test[0] == "CMD") {
        return instruction + " CMD " + dockerfile_list(test.subspan(1));
    }
    const auto script = text_of(test[1]);
    const bool fits_a_line = script == one_line(script) && !script.ends_with('\\') && !parse_json(script).is_array();
    return instruction + " CMD " + (fits_a_line ? script : json::serialize(json::array{"/bin/sh", "-c", script}));
}

/// Returns the Dockerfile instructions that turn the configuration `running` back into `base`.
std::vector<std::string> restoring_instructions(const json::value& base, const json::value& running,
                                                client_dialect dialect) {
    const auto entry_point = items(member(base, "Entrypoint"));
    // Docker would replace an empty list by the container's entry point, and takes [""] for none.
    const bool needs_placeholder = entry_point.empty() && dialect == client_dialect::docker;
    std::vector instructions{"ENTRYPOINT " + (needs_placeholder ? R"([""])" : dockerfile_list(entry_point)),
                             "CMD " + dockerfile_list(items(member(base, "Cmd")))};
    if (const auto user = restored_text(base, running, "User", "0"); !user.empty()) {
        instructions.push_back("USER " + dockerfile_text(user));
    }
    if (const auto folder = restored_text(base, running, "WorkingDir", "/"); !folder.empty()) {
        instructions.push_back("WORKDIR " + dockerfile_text(folder));
    }
    for (const auto& variable : items(member(base, "Env"))) {
        if (std::ranges::count(items(member(running, "Env")), variable) == 0) {
            instructions.push_back("ENV " + dockerfile_pair(text_of(variable)));
        }
    }
    // Podman takes the health check from the image by itself.
    if (const auto& check = member(base, "Healthcheck");
        items(member(check, "Test")).size() > 1 && dialect == client_dialect::docker) {
        instructions.push_back(health_check_instruction(check));
    }
    return instructions;
}

/// Returns the Dockerfile instructions for what else `base` has, which a commit would inherit and an import does not.
std::vector<std::string> inherited_instructions(const json::value& base) {
    std::vector<std::string> instructions;
    const auto for_each_key = [&](std::string_view field, const auto& instruction_for) {
        const auto* entries = member(base, field).if_object();
        for (const auto& [key, value] : entries != nullptr ? *entries : json::object{}) {
            instructions.push_back(instruction_for(std::string{key}, text_of(value)));
        }
    };
    for_each_key("Labels",
                 [](const auto& key, const auto& value) { return "LABEL " + dockerfile_pair(key + '=' + value); });
    for_each_key("Volumes", [](const auto& key, const auto&) { return "VOLUME " + json::serialize(json::array{key}); });
    for_each_key("ExposedPorts", [](const auto& key, const auto&) { return "EXPOSE " + dockerfile_pair(key); });
    if (const auto signal = text_of(member(base, "StopSignal")); !signal.empty()) {
        instructions.push_back("STOPSIGNAL " + dockerfile_pair(signal));
    }
    return instructions;
}

/// Returns the options of `docker commit` or `docker import` for the comment, the instructions and the labels.
std::vector<std::string> change_arguments(const snapshot_plan& plan, const std::vector<std::string>& instructions) {
    std::vector arguments{"--message=" + snapshot_comment(plan)};
    for (const auto& instruction : instructions) {
        arguments.push_back("--change=" + instruction);
    }
    for (const auto& [key, value] : snapshot_labels(plan)) {
        arguments.push_back("--change=LABEL " + dockerfile_pair((key + '=').append(value)));
    }
    return arguments;
}

} // namespace

std::string with_digest_algorithm(const std::string& id) {
    return id.empty() || contains(id, ":") ? id : "sha256:" + id;
}

std::optional<container_identity> parse_fork_owner(std::string_view image_json) {
    const auto answer = parse_json(image_json);
    const auto& labels = member(member(answer, "Config"), "Labels");
    if (text_of(member(answer, "Comment")) != fork_comment || !items(member(answer, "RepoTags")).empty()) {
        return std::nullopt;
    }
    return container_identity{"", text_of(member(labels, owner_label)), text_of(member(labels, created_label))};
}

std::string parse_parent_image(std::string_view image_json) {
    return with_digest_algorithm(text_of(member(parse_json(image_json), "Parent")));
}

bool must_flatten(const snapshot_plan& plan) {
    constexpr std::size_t most_layers = 115;
    return plan.may_flatten &&
           items(member(member(parse_json(plan.base_json), "RootFS"), "Layers")).size() >= most_layers;
}

std::vector<std::string> docker_flatten_command(const snapshot_plan& plan, const std::vector<std::string>& client) {
    // The image gets its name only once the whole export is known to have arrived.
    constexpr const char* script = R"(client=("${@:4:$3}")
        "${client[@]}" pause "$1" >/dev/null
        trap '"${client[@]}" unpause "$1" >/dev/null' EXIT
        id=$("${client[@]}" export "$1" | "${client[@]}" import "${@:4+$3}" -)
        [[ -z $2 ]] || "${client[@]}" tag "$id" "$2"
        echo "$id")";
    std::vector<std::string> command{"bash",
                                     "-eo",
                                     "pipefail",
                                     "-c",
                                     script,
                                     "flatten",
                                     plan.container_name,
                                     plan.origin.name,
                                     std::to_string(client.size())};
    command.insert(command.end(), client.begin(), client.end());
    const auto answer = parse_json(plan.base_json);
    const auto& base = member(answer, "Config");
    auto instructions = restoring_instructions(base, {}, client_dialect::docker);
    std::ranges::move(inherited_instructions(base), std::back_inserter(instructions));
    std::ranges::move(change_arguments(plan, instructions), std::back_inserter(command));
    return command;
}

stored_image parse_docker_image(std::string_view image_json) {
    const auto answer = parse_json(image_json);
    stored_image image;
    image.id = with_digest_algorithm(text_of(member(answer, "Id")));
    if (image.id.empty()) {
        throw std::runtime_error{"the engine's answer describes no image: " + one_line(image_json.substr(0, 200))};
    }
    std::ranges::transform(items(member(answer, "RepoTags")), std::back_inserter(image.names), text_of);

    const auto& labels = member(member(answer, "Config"), "Labels");
    const auto name = text_of(member(labels, snapshot_label));
    if (!name.empty() &&
        text_of(member(answer, "Comment")) == comment_for_history(items(member(answer, "History")).size())) {
        const auto created = text_of(member(labels, snapshot_created_label));
        std::int64_t count = 0;
        std::from_chars(created.data(), created.data() + created.size(), count);
        constexpr auto latest =
            std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::duration::max());
        const auto since_1970 = std::clamp(std::chrono::milliseconds{count}, {}, latest);
        image.snapshot = snapshot_origin{name, std::chrono::system_clock::time_point{since_1970}};
    }
    return image;
}

std::string snapshot_comment(const snapshot_plan& plan) {
    if (plan.fork_owner) {
        return std::string{fork_comment};
    }
    const auto base = parse_json(plan.base_json);
    const auto steps = items(member(base, "History")).size();
    const auto kept_steps = must_flatten(plan) ? 0 : steps;
    return comment_for_history(steps > 0 ? kept_steps + 1 : 0);
}

std::vector<std::string> docker_commit_arguments(const snapshot_plan& plan, client_dialect dialect) {
    const auto base = parse_json(plan.base_json);
    const auto running = parse_json(plan.container_json);
    auto arguments =
        change_arguments(plan, restoring_instructions(member(base, "Config"), member(running, "Config"), dialect));
    if (dialect == client_dialect::podman) {
        // Podman's default format has neither a comment nor a health check.
        arguments.insert(arguments.end(), {"--format=docker", "--pause=true", "--quiet"});
        if (must_flatten(plan)) {
            arguments.emplace_back("--squash");
        }
    }
    arguments.insert(arguments.end(), {"--", plan.container_name});
    if (!plan.origin.name.empty()) {
        arguments.push_back(plan.origin.name);
    }
    return arguments;
}

std::string docker_commit_body(const snapshot_plan& plan) {
    const auto base_answer = parse_json(plan.base_json);
    const auto container_answer = parse_json(plan.container_json);
    const auto& base = member(base_answer, "Config");
    const auto& running = member(container_answer, "Config");
    auto config = base.is_object() ? base.get_object() : json::object{};
    // Unlike null, an empty list is not filled in.
    if (items(member(base, "Entrypoint")).empty()) {
        config["Entrypoint"].emplace_array();
    }
    config["User"] = restored_text(base, running, "User", "0");
    config["WorkingDir"] = restored_text(base, running, "WorkingDir", "/");
    // The engine adds the other labels from the container, which has those of its image.
    auto& labels = config["Labels"].emplace_object();
    for (const auto& [key, value] : snapshot_labels(plan)) {
        labels[key] = value;
    }
    return json::serialize(config);
}

} // namespace cofferdam
