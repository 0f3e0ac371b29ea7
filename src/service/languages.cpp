#include "service/languages.hpp"

#include "base/bounded_json.hpp"
#include "base/embed.hpp"
#include "base/text.hpp"
#include "serve/parameters.hpp"

COFFERDAM_EMBED(cofferdam_built_in_languages, COFFERDAM_SERVICE_FOLDER "/languages.json")

namespace cofferdam::service {
namespace {

request read_step(const boost::json::value& value, std::string_view name) {
    if (!value.is_object() || !rpc::has_command(value.get_object())) {
        throw std::invalid_argument{std::string{name} + R"( must be a request, such as {"argv": ["lua", "main.lua"]})"};
    }
    if (rpc::has_field(value.get_object(), "tenant") || rpc::has_field(value.get_object(), "workspace")) {
        throw std::invalid_argument{std::string{name} + " serves all tenants, and so can have no tenant or workspace"};
    }
    return rpc::request_from_json(value.get_object());
}

language read_language(const boost::json::value& value) {
    static constexpr auto known = std::to_array<std::string_view>({"file", "compile", "run", "check", "image"});
    if (!value.is_object()) {
        throw std::invalid_argument{"it must be an object"};
    }
    const serve::parameters fields{value.get_object(), known};
    rpc::check_known_fields(fields.fields, known);
    const auto step = [&](std::string_view name) {
        auto read = fields.required(name, read_step);
        return fields.has("image") ? std::move(read).image(fields.required("image", read_name)) : read;
    };
    return {fields.required("file", read_name), fields.has("compile") ? std::optional{step("compile")} : std::nullopt,
            step("run"), step("check")};
}

} // namespace

language_table parse_languages(std::string_view more) {
    language_table all;
    for (const auto text : {cofferdam_built_in_languages(), more}) {
        const auto parsed = parse_bounded_json(text, 8, json_style::handwritten).value;
        if (!parsed.is_object()) {
            throw std::invalid_argument{"it must be an object with a member for each language"};
        }
        for (const auto& [name, value] : parsed.get_object()) {
            try {
                all.insert_or_assign(name, read_language(value));
            } catch (const std::invalid_argument& thrown) {
                throw std::invalid_argument{"the language " + quote(name) + ": " + thrown.what()};
            }
        }
    }
    return all;
}

} // namespace cofferdam::service
