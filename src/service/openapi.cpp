// The OpenAPI document. openapi.json has all but the settings of a request, which follow from their table.

#include "base/embed.hpp"
#include "service/routes.hpp"

#include <boost/json/serialize.hpp>

COFFERDAM_EMBED(cofferdam_openapi_base, COFFERDAM_SERVICE_FOLDER "/openapi.json")

namespace cofferdam::service {
namespace {

/// Returns the name of the schema for a setting's values, or an empty string if no client of a service can set it.
std::string schema_name(const setting& row) {
    using enum value_type;
    static const std::map<value_type, std::string> names{
        {text, "Text"},   {user, "Text"},     {isolation, "Isolation"}, {flag, "Flag"},     {integer, "Integer"},
        {count, "Count"}, {number, "Number"}, {size, "Size"},           {texts, "Texts"},   {text_map, "TextMap"},
        {bytes, "Text"},  {files, "TextMap"}, {modes, "Modes"},         {time, "TimeLimit"}};
    if (row.name == "grace" || row.name == "queue_timeout") {
        return "Count";
    }
    return names.contains(row.member->type) ? names.at(row.member->type) : "";
}

} // namespace

std::string openapi_document(const state& shared) {
    auto document = boost::json::parse(cofferdam_openapi_base());
    document.at_pointer("/info/version") = shared.config.session.version;
    auto& languages = document.at_pointer("/components/schemas/CodeRequest/properties/language/enum").as_array();
    for (const auto& [name, steps] : shared.config.languages) {
        languages.emplace_back(name);
    }
    auto& properties = document.at_pointer("/components/schemas/Request/properties").as_object();
    for (const auto& row : all_settings()) {
        if (const auto name = schema_name(row); !name.empty()) {
            boost::json::array forms;
            forms.emplace_back(boost::json::object{{"$ref", "#/components/schemas/" + name}});
            forms.emplace_back(boost::json::object{{"type", "null"}});
            if (row.member->accepts_none) {
                forms.emplace_back(boost::json::object{{"const", "none"}});
            }
            properties[row.field()] = boost::json::object{{"description", row.help}, {"anyOf", std::move(forms)}};
        }
    }
    return boost::json::serialize(document);
}

} // namespace cofferdam::service
