#include <cofferdam/tools.hpp>

namespace cofferdam::tools {
namespace {

boost::json::object picture_part(const picture& shown, format api) {
    if (api == format::mcp) {
        return {{"type", "image"}, {"mimeType", shown.mime_type}, {"data", shown.base64}};
    }
    if (api == format::anthropic) {
        const boost::json::object source{{"type", "base64"}, {"media_type", shown.mime_type}, {"data", shown.base64}};
        return {{"type", "image"}, {"source", source}};
    }
    const auto url = "data:" + shown.mime_type + ";base64," + shown.base64;
    if (api == format::openai_responses) {
        return {{"type", "input_image"}, {"image_url", url}, {"detail", "auto"}};
    }
    const boost::json::object image{{"url", url}};
    return {{"type", "image_url"}, {"image_url", image}};
}

} // namespace

boost::json::array content_of(const answer& response, format api) {
    boost::json::array parts;
    parts.emplace_back(boost::json::object{{"type", api == format::openai_responses ? "input_text" : "text"},
                                           {"text", response.text}});
    for (const auto& shown : response.pictures) {
        parts.emplace_back(picture_part(shown, api));
    }
    return parts;
}

} // namespace cofferdam::tools
