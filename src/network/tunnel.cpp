#include "network/tunnel.hpp"

#include "base/digest.hpp"

#include <algorithm>

namespace cofferdam::network {
namespace {

constexpr std::size_t most_refusals = 64;
/// A guest that opens connections and reads nothing would otherwise be owed ever more.
constexpr std::size_t largest_debt = 256UL << 20U;

} // namespace

tunnel::tunnel(executor strand, std::shared_ptr<guest_connection> link, terms given)
    : strand_(std::move(strand)), link_(std::move(link)), terms_(std::make_shared<terms>(std::move(given))) {
    terms_->is_good_token = [all = ledger_](std::string_view offered) {
        return std::ranges::any_of(all->tokens, [&](const auto& one) {
            const auto token = one.first.lock();
            return token && clock::now() < one.second && same_secret(*token, offered);
        });
    };
    terms_->on_refusal = [all = ledger_, record = std::move(terms_->on_refusal)](std::string reason) {
        return note(all, record, std::move(reason));
    };
    link_->divert_tunnel([this](const protocol::frame& frame) { return handle(frame); });
}

tunnel::~tunnel() {
    link_->divert_tunnel({});
    for (const auto& [id, one] : ledger_->connections) {
        one->cut();
    }
}

void tunnel::admit(const std::shared_ptr<const std::string>& token, clock::time_point expires) {
    std::erase_if(ledger_->tokens, [](const auto& one) { return one.first.expired(); });
    ledger_->tokens.emplace_back(token, expires);
}

awaitable<void> tunnel::note(std::shared_ptr<ledger> all, std::function<awaitable<void>(std::string)> record,
                             std::string reason) {
    auto& kept = all->refusals;
    if (kept.size() <= most_refusals && std::ranges::count(kept, reason) == 0) {
        kept.push_back(kept.size() < most_refusals ? std::move(reason) : "further refusals are not listed");
        co_await record(kept.back());
    }
}

awaitable<void> tunnel::attend(std::shared_ptr<ledger> all, std::shared_ptr<const terms> given, std::uint64_t id,
                               protocol::service which) {
    co_await serve(std::move(given), all->connections.at(id), which);
    all->connections.erase(id);
}

void tunnel::make_room() {
    const auto& connections = ledger_->connections;
    if (connections.size() >= terms_->limits.max_connections) {
        const auto oldest = std::ranges::find_if(connections, [](const auto& one) { return one.second->ended(); });
        if (oldest != connections.end()) {
            oldest->second->abort();
        }
    }
}

bool tunnel::handle(const protocol::frame& frame) {
    auto& connections = ledger_->connections;
    if (frame.type == protocol::frame_type::tunnel_data) {
        const auto data = protocol::decode<protocol::tunnel_data>(frame.payload);
        const auto found = data ? connections.find(data->connection) : connections.end();
        return data && (found == connections.end() || found->second->on_data(data->bytes));
    }
    const auto news = protocol::decode<protocol::tunnel_event>(frame.payload);
    if (!news) {
        return false;
    }
    const auto found = connections.find(news->connection);
    if (news->kind != protocol::tunnel_event::open) {
        const bool sound = found == connections.end() || found->second->on_event(*news);
        if (news->kind == protocol::tunnel_event::end) {
            make_room();
        }
        return sound;
    }
    if (found != connections.end() || connections.size() >= terms_->limits.max_connections ||
        link_->outbox().size() > largest_debt) {
        return false;
    }
    connections.emplace(news->connection, std::make_shared<connection>(strand_, link_, news->connection));
    const auto which = news->number == 0 ? protocol::service::api : protocol::service::proxy;
    spawn(strand_, attend(ledger_, terms_, news->connection, which));
    make_room();
    return true;
}

} // namespace cofferdam::network
