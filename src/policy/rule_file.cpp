// Reading a policy file.

#include "policy/rule_book.hpp"
#include "support/bounded_json.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <sstream>

#include <fcntl.h>

namespace cofferdam::policy {
namespace {

namespace json = boost::json;

constexpr int format_version = 1;
constexpr std::size_t largest_file = 16UL << 20U;

/// A value and its place, such as `rules[2].prefix`.
class node {
public:
    node(const json::value& value, std::string place) : value_(&value), place_(std::move(place)) {}

    [[nodiscard]] const json::value& value() const { return *value_; }

    [[noreturn]] void refuse(const std::string& fault) const {
        throw std::invalid_argument{(place_.empty() ? "the top level" : place_) + ": " + fault};
    }

    /// An ignored key could be a rule that the user relies on.
    void allow_keys(std::initializer_list<std::string_view> known) const {
        for (const auto& [key, content] : object()) {
            if (std::ranges::count(known, std::string_view{key}) == 0) {
                refuse("unknown key " + quote(key) + "; the keys here are " + join(known));
            }
        }
    }

    /// Null counts as absent.
    [[nodiscard]] std::optional<node> find(const std::string& key) const {
        const auto* found = object().if_contains(key);
        if (found == nullptr || found->is_null()) {
            return std::nullopt;
        }
        return node{*found, place_.empty() ? key : place_ + '.' + key};
    }

    [[nodiscard]] node at(const std::string& key) const {
        auto found = find(key);
        if (!found) {
            refuse("the key " + quote(key) + " is missing");
        }
        return *std::move(found);
    }

    [[nodiscard]] std::vector<node> items() const {
        if (!value_->is_array()) {
            refuse("must be an array");
        }
        std::vector<node> all;
        for (const auto& item : value_->get_array()) {
            all.emplace_back(item, place_ + '[' + std::to_string(all.size()) + ']');
        }
        return all;
    }

    [[nodiscard]] std::vector<node> items_of(const std::string& key) const {
        const auto list = find(key);
        return list ? list->items() : std::vector<node>{};
    }

    [[nodiscard]] std::string text() const {
        if (!value_->is_string()) {
            refuse("must be a string");
        }
        return std::string{value_->get_string()};
    }

    [[nodiscard]] std::vector<std::string> texts() const {
        std::vector<std::string> all;
        std::ranges::transform(items(), std::back_inserter(all), &node::text);
        if (all.empty()) {
            refuse("must not be empty");
        }
        return all;
    }

    [[nodiscard]] policy::verdict verdict() const {
        for (const auto known : {verdict::allow, verdict::require_approval, verdict::block}) {
            if (text() == to_string(known)) {
                return known;
            }
        }
        refuse(quote(text()) + " is not one of allow, require_approval, block");
    }

private:
    [[nodiscard]] const json::object& object() const {
        if (!value_->is_object()) {
            refuse("must be an object");
        }
        return value_->get_object();
    }

    const json::value* value_;
    std::string place_;
};

std::vector<std::vector<std::string>> read_prefix(const node& given) {
    std::vector<std::vector<std::string>> prefix;
    if (given.value().is_string()) {
        if (given.text().find_first_of("'\"\\|;&") != std::string::npos) {
            given.refuse("is not shell syntax; give words with quotes or operators in them as an array");
        }
        std::istringstream words{given.text()};
        for (std::string word; words >> word;) {
            prefix.push_back({word});
        }
    } else {
        for (const auto& word : given.items()) {
            prefix.push_back(word.value().is_array() ? word.texts() : std::vector{word.text()});
        }
    }
    if (prefix.empty()) {
        given.refuse("must not be empty");
    }
    // Such a rule would never match, and nothing would show it.
    for (const auto& program : prefix.front()) {
        if (program.empty() || program.ends_with('/') || program.find_first_of(" \t\r\n*") != std::string::npos) {
            given.refuse(quote(program) + " is no program's name: give each word by itself, with no wildcards");
        }
    }
    return prefix;
}

rule read_rule(const node& given) {
    given.allow_keys({"prefix", "decision", "reason"});
    const auto reason = given.find("reason");
    return {read_prefix(given.at("prefix")), given.at("decision").verdict(), reason ? reason->text() : ""};
}

void check_example(const node& given, const rules& loaded) {
    given.allow_keys({"script", "argv", "decision"});
    const auto script = given.find("script");
    if (script.has_value() == given.find("argv").has_value()) {
        given.refuse("needs either script or argv");
    }
    const auto expected = given.at("decision").verdict();
    const auto got = loaded.judge(script ? request::script(script->text()) : request::argv(given.at("argv").texts()));
    if (got.verdict() != expected) {
        given.refuse("expects " + std::string{to_string(expected)} + ", but the rules give " +
                     std::string{to_string(got.verdict())} + (got.reason().empty() ? "" : " (" + got.reason() + ')'));
    }
}

} // namespace

std::shared_ptr<rules> rules::parse(std::string_view json) {
    const auto parsed = parse_bounded_json(json, 32, json_style::handwritten);
    const node top{parsed.value, ""};
    // First, since a later version may have other keys.
    if (const auto version = top.find("version");
        version && !(version->value().is_number() && version->value().to_number<double>() == format_version)) {
        version->refuse("must be the number " + std::to_string(format_version) +
                        ", the one format that this build reads");
    }
    top.allow_keys({"version", "default", "unclear", "rules", "examples"});

    auto contents = std::make_shared<detail::rule_book>();
    contents->by_default = top.at("default").verdict();
    if (const auto unclear = top.find("unclear")) {
        contents->if_unclear = unclear->verdict();
    }
    std::ranges::transform(top.items_of("rules"), std::back_inserter(contents->rules), read_rule);
    auto loaded = std::make_shared<rules>(rules{std::move(contents)});
    for (const auto& example : top.items_of("examples")) {
        check_example(example, *loaded);
    }
    return loaded;
}

std::shared_ptr<rules> rules::load(const std::filesystem::path& file) {
    try {
        return parse(read_rest(open_file(file, O_RDONLY), file.native(), largest_file));
    } catch (const std::system_error& thrown) {
        throw std::invalid_argument{std::string{"the policy: "} + thrown.what()};
    } catch (const std::invalid_argument& thrown) {
        throw std::invalid_argument{"the policy " + quote(file.native()) + ", " + thrown.what()};
    }
}

} // namespace cofferdam::policy
