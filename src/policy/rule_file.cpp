// Parses a policy file and checks its examples.

#include "base/bounded_json.hpp"
#include "base/guarded_path.hpp"
#include "base/text.hpp"
#include "policy/argument.hpp"
#include "policy/rule_book.hpp"
#include "policy/rule_warnings.hpp"
#include "posix/files.hpp"

#include <algorithm>
#include <sstream>

#include <fcntl.h>

namespace cofferdam::policy {
namespace {

namespace json = boost::json;

constexpr std::size_t max_file_size = 16UL << 20U;

/// A JSON value and its path in the document, such as `rules[2].prefix`, which error messages name.
class json_node {
public:
    json_node(const json::value& value, std::string path) : value_(&value), path_(std::move(path)) {}

    [[nodiscard]] const json::value& value() const { return *value_; }

    [[nodiscard]] const std::string& path() const { return path_; }

    [[noreturn]] void reject(const std::string& message) const {
        throw std::invalid_argument{(path_.empty() ? "the top level" : path_) + ": " + message};
    }

    /// Unknown keys are errors, because an ignored key could be a rule that the user relies on.
    void reject_unknown_keys(std::initializer_list<std::string_view> known_keys) const {
        for (const auto& [key, content] : as_object()) {
            if (std::ranges::count(known_keys, std::string_view{key}) == 0) {
                reject("unknown key " + quote(key) + "; the keys here are " + join(known_keys));
            }
        }
    }

    /// Returns the member named `key`, or nothing if it is absent or null.
    [[nodiscard]] std::optional<json_node> find(const std::string& key) const {
        const auto* found = as_object().if_contains(key);
        if (found == nullptr || found->is_null()) {
            return std::nullopt;
        }
        return json_node{*found, path_.empty() ? key : path_ + '.' + key};
    }

    [[nodiscard]] json_node at(const std::string& key) const {
        auto found = find(key);
        if (!found) {
            reject("the key " + quote(key) + " is missing");
        }
        return *std::move(found);
    }

    [[nodiscard]] std::vector<json_node> as_array() const {
        if (!value_->is_array()) {
            reject("must be an array");
        }
        std::vector<json_node> elements;
        for (const auto& item : value_->get_array()) {
            elements.emplace_back(item, path_ + '[' + std::to_string(elements.size()) + ']');
        }
        return elements;
    }

    [[nodiscard]] std::vector<json_node> optional_array(const std::string& key) const {
        const auto list = find(key);
        return list ? list->as_array() : std::vector<json_node>{};
    }

    [[nodiscard]] std::string as_string() const {
        if (!value_->is_string()) {
            reject("must be a string");
        }
        return std::string{value_->get_string()};
    }

    [[nodiscard]] std::vector<std::string> as_strings() const {
        std::vector<std::string> strings;
        std::ranges::transform(as_array(), std::back_inserter(strings), &json_node::as_string);
        if (strings.empty()) {
            reject("must not be empty");
        }
        return strings;
    }

    /// Reads a word, or an array of words.
    [[nodiscard]] alternatives as_alternatives() const {
        return value_->is_array() ? as_strings() : std::vector{as_string()};
    }

    [[nodiscard]] policy::verdict as_verdict() const {
        for (const auto candidate : {verdict::allow, verdict::require_approval, verdict::block}) {
            if (as_string() == to_string(candidate)) {
                return candidate;
            }
        }
        reject(quote(as_string()) + " is not one of allow, require_approval, block");
    }

private:
    [[nodiscard]] const json::object& as_object() const {
        if (!value_->is_object()) {
            reject("must be an object");
        }
        return value_->get_object();
    }

    const json::value* value_;
    std::string path_;
};

std::vector<alternatives> read_words(const json_node& prefix_node, bool is_prefix) {
    std::vector<alternatives> prefix;
    if (prefix_node.value().is_string()) {
        if (prefix_node.as_string().find_first_of("'\"\\|;&") != std::string::npos) {
            prefix_node.reject("is not shell syntax; give words with quotes or operators in them as an array");
        }
        std::istringstream words{prefix_node.as_string()};
        for (std::string word; words >> word;) {
            prefix.push_back({word});
        }
    } else {
        for (const auto& word : prefix_node.as_array()) {
            prefix.push_back(word.as_alternatives());
        }
    }
    if (prefix.empty()) {
        prefix_node.reject("must not be empty");
    }
    // A rule with an invalid program name would never match, and the user would not notice.
    for (const auto& program : prefix.front()) {
        if (program.empty() || program.ends_with('/') ||
            program.find_first_of(is_prefix ? " \t\r\n*" : " \t\r\n") != std::string::npos) {
            prefix_node.reject(quote(program) + " is no program's name: give each word by itself, with no wildcards");
        }
    }
    return prefix;
}

alternatives read_condition(const json_node& condition) {
    auto wanted = condition.as_alternatives();
    for (auto& word : wanted) {
        word = word.starts_with('-') ? word : normal_path(word);
    }
    return wanted;
}

rule read_rule(const json_node& rule_node, int version) {
    rule_node.reject_unknown_keys({"prefix", "command", "with", "without", "decision", "unclear", "reason"});
    for (const char* key : {"command", "with", "without", "unclear"}) {
        if (version == 1 && rule_node.find(key)) {
            rule_node.reject("the key " + quote(key) + R"( needs "version": 2 at the top level)");
        }
    }
    rule read;
    read.is_prefix = !rule_node.find("command");
    if (version > 1 && read.is_prefix != rule_node.find("prefix").has_value()) {
        rule_node.reject("needs either prefix or command");
    }
    read.words = read_words(rule_node.at(read.is_prefix ? "prefix" : "command"), read.is_prefix);
    std::ranges::transform(rule_node.optional_array("with"), std::back_inserter(read.with), read_condition);
    for (const auto& condition : rule_node.optional_array("without")) {
        std::ranges::copy(read_condition(condition), std::back_inserter(read.without));
    }
    read.verdict = rule_node.at("decision").as_verdict();
    if (const auto unclear = rule_node.find("unclear")) {
        read.unclear_verdict = unclear->as_verdict();
    }
    if (const auto reason = rule_node.find("reason")) {
        read.reason = reason->as_string();
    }
    return read;
}

int read_version(const json_node& root) {
    const auto version = root.find("version");
    if (!version) {
        return 1;
    }
    const auto number = version->value().is_number() ? version->value().to_number<double>() : 0;
    if (number != 1 && number != 2) {
        version->reject("must be the number 1 or 2, the formats that this build reads");
    }
    return static_cast<int>(number);
}

void check_example(const json_node& example, const rules& loaded_rules) {
    example.reject_unknown_keys({"script", "argv", "decision"});
    const auto script = example.find("script");
    if (script.has_value() == example.find("argv").has_value()) {
        example.reject("needs either script or argv");
    }
    const auto expected = example.at("decision").as_verdict();
    const auto actual = loaded_rules.judge(script ? request::script(script->as_string())
                                                  : request::argv(example.at("argv").as_strings()));
    if (actual.verdict() != expected) {
        example.reject("expects " + std::string{to_string(expected)} + ", but the rules give " +
                       std::string{to_string(actual.verdict())} +
                       (actual.reason().empty() ? "" : " (" + actual.reason() + ')'));
    }
}

} // namespace

std::shared_ptr<rules> rules::parse(std::string_view json) {
    const auto parsed = parse_bounded_json(json, 32, json_style::handwritten);
    const json_node root{parsed.value, ""};
    // The version is checked first, since a later version may have other keys.
    const int version = read_version(root);
    root.reject_unknown_keys({"version", "default", "unclear", "rules", "examples"});

    auto contents = std::make_shared<detail::rule_book>();
    contents->default_verdict = root.at("default").as_verdict();
    if (const auto unclear = root.find("unclear")) {
        contents->unclear_verdict = unclear->as_verdict();
    }
    contents->looks_inside = version > 1;
    for (const auto& rule_node : root.optional_array("rules")) {
        auto read = read_rule(rule_node, version);
        if (const auto fault = find_dead_word(read); !fault.empty()) {
            contents->warnings.push_back(rule_node.path() + " may never match: " + fault);
        }
        contents->rules.add(std::move(read));
    }
    auto loaded_rules = std::make_shared<rules>(rules{std::move(contents)});
    for (const auto& example : root.optional_array("examples")) {
        check_example(example, *loaded_rules);
    }
    return loaded_rules;
}

std::shared_ptr<rules> rules::load(const std::filesystem::path& file) {
    try {
        // The file stays guarded for as long as its rules are in use.
        using guarded_rules = std::pair<std::shared_ptr<rules>, guarded_path>;
        auto parsed = parse(read_rest(open_file(file, O_RDONLY), file.native(), max_file_size));
        const auto both = std::make_shared<guarded_rules>(std::move(parsed), guarded_path{"the policy", file});
        return {both, both->first.get()};
    } catch (const std::system_error& thrown) {
        throw std::invalid_argument{std::string{"the policy: "} + thrown.what()};
    } catch (const std::invalid_argument& thrown) {
        throw std::invalid_argument{"the policy " + quote(file.native()) + ", " + thrown.what()};
    }
}

} // namespace cofferdam::policy
