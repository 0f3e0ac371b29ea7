#include "service/state.hpp"

#include "base/json_writer.hpp"
#include "serve/call.hpp"

#include <boost/json/serialize.hpp>

namespace cofferdam::service {

awaitable<std::string> state::list_sandboxes(std::shared_ptr<grant> key, std::string secret, bool asks_peers) const {
    auto described = sandboxes.list(*key);
    if (asks_peers && ask_peers) {
        const std::string path = "/v1/sandboxes";
        const auto answers = co_await ask_peers(path, std::move(secret));
        for (const auto& answer : answers) {
            const auto parsed = parse_json(answer);
            for (const auto& item : items(member(parsed, "sandboxes"))) {
                described.push_back(boost::json::serialize(item));
            }
        }
    }
    co_return serve::object_with("sandboxes", json_array(described, std::identity{}));
}

} // namespace cofferdam::service
