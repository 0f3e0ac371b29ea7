#include "network/tunnel.hpp"

#include "base/digest.hpp"
#include "connection/guest_connection.hpp"
#include "network/exchange.hpp"
#include "network/shared_state.hpp"

#include <algorithm>

namespace cofferdam::network {
namespace {

constexpr std::size_t max_listed_refusals = 64;
/// Without this limit, a guest that opens connections and reads nothing could make its outbox grow without bound.
constexpr std::size_t max_outbox_for_new_connections = 256UL << 20U;

} // namespace

/// The part of a tunnel that its connections may still use after it has been destroyed.
struct tunnel::state {
    struct admitted_token {
        std::weak_ptr<const std::string> value;
        clock::time_point expires;
    };

    std::vector<admitted_token> tokens;
    std::vector<std::string> refusals;
    std::function<awaitable<void>(std::string)> on_refusal;
    std::map<std::uint64_t, std::shared_ptr<connection>> connections;

    [[nodiscard]] bool accepts(std::string_view offered) const {
        return std::ranges::any_of(tokens, [&](const admitted_token& admitted) {
            const auto token = admitted.value.lock();
            return token && clock::now() < admitted.expires && same_secret(*token, offered);
        });
    }

    static awaitable<void> record_refusal(std::shared_ptr<state> self, std::string reason) {
        auto& listed = self->refusals;
        if (listed.size() <= max_listed_refusals && std::ranges::count(listed, reason) == 0) {
            listed.push_back(listed.size() < max_listed_refusals ? std::move(reason)
                                                                 : "further refusals are not listed");
            co_await self->on_refusal(listed.back());
        }
    }

    static awaitable<void> serve_connection(std::shared_ptr<state> self,
                                            std::shared_ptr<const exchange_context> context, std::uint64_t id,
                                            protocol::service service) {
        co_await serve(std::move(context), self->connections.at(id), service);
        self->connections.erase(id);
    }
};

std::shared_ptr<shared_state> make_shared_state() {
    return std::make_shared<shared_state>();
}

tunnel::tunnel(executor strand, std::shared_ptr<guest_connection> guest, tunnel_config config)
    : strand_(std::move(strand)), guest_(std::move(guest)), state_(std::make_shared<state>()) {
    state_->on_refusal = std::move(config.on_refusal);
    context_ = std::make_shared<exchange_context>(exchange_context{
        .router = routes{std::move(config.allowed)},
        .limits = std::move(config.limits),
        .name_resolver = resolver{config.shared->look_up},
        .roots = config.shared->roots,
        .is_valid_token = [self = state_](std::string_view token) { return self->accepts(token); },
        .on_refusal = [self = state_](std::string reason) { return state::record_refusal(self, std::move(reason)); }});
    guest_->divert_tunnel([this](const protocol::frame& frame) { return on_frame(frame); });
}

tunnel::~tunnel() {
    guest_->divert_tunnel({});
    for (const auto& [id, client] : state_->connections) {
        client->detach();
    }
}

std::map<std::string, std::string> tunnel::variables() const {
    return context_->router.variables();
}

void tunnel::admit(const std::shared_ptr<const std::string>& token, clock::time_point expires) {
    std::erase_if(state_->tokens, [](const auto& admitted) { return admitted.value.expired(); });
    state_->tokens.push_back({token, expires});
}

std::vector<std::string> tunnel::take_refusals() {
    return std::exchange(state_->refusals, {});
}

bool tunnel::on_frame(const protocol::frame& frame) {
    // A frame for an unknown connection is no fault, because the host may just have finished that connection.
    auto& connections = state_->connections;
    if (frame.type == protocol::frame_type::tunnel_data) {
        const auto data = protocol::tunnel_data::decode(frame.payload);
        const auto found = data ? connections.find(data->connection) : connections.end();
        return data && (found == connections.end() || found->second->on_data(data->bytes));
    }
    const auto received = protocol::decode<protocol::tunnel_event>(frame.payload);
    if (!received) {
        return false;
    }
    if (received->kind == protocol::tunnel_event::open) {
        return open_connection(received->connection,
                               received->number == 0 ? protocol::service::api : protocol::service::proxy);
    }
    const auto found = connections.find(received->connection);
    const bool valid = found == connections.end() || found->second->on_event(*received);
    if (received->kind == protocol::tunnel_event::end) {
        evict_if_full();
    }
    return valid;
}

bool tunnel::open_connection(std::uint64_t id, protocol::service service) {
    auto& connections = state_->connections;
    if (connections.contains(id) || connections.size() >= context_->limits.max_connections ||
        guest_->outbox().size() > max_outbox_for_new_connections) {
        return false;
    }
    const auto client = std::make_shared<connection>(guest_, id);
    connections.emplace(id, client);
    spawn(strand_, state::serve_connection(state_, context_, id, service), [self = state_, client, id](const failure&) {
        client->detach();
        self->connections.erase(id);
    });
    evict_if_full();
    return true;
}

void tunnel::evict_if_full() {
    const auto& connections = state_->connections;
    if (connections.size() >= context_->limits.max_connections) {
        const auto oldest =
            std::ranges::find_if(connections, [](const auto& entry) { return entry.second->half_closed(); });
        if (oldest != connections.end()) {
            oldest->second->abort();
        }
    }
}

} // namespace cofferdam::network
