#include "engine/kubernetes/api_client.hpp"

#include "base/json.hpp"
#include "base/text.hpp"
#include "engine/kubernetes/kubectl.hpp"

#include <system_error>

namespace cofferdam {

std::chrono::milliseconds retry_delay::next() {
    longest_ = std::min(longest_ * 2, std::chrono::milliseconds{2000});
    return longest_ / 2 + longest_ * static_cast<unsigned char>(random_bytes(1).front()) / 512;
}

std::string url_escaped(std::string_view text) {
    std::string escaped;
    for (const char c : text) {
        const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-';
        escaped += plain ? std::string{c} : '%' + to_hex({&c, 1});
    }
    return escaped;
}

awaitable<std::string> api_client::fetch_version(clock::time_point deadline) {
    try {
        const http_call request{"GET", "/version"};
        const auto answer = co_await call(request, deadline);
        auto version = text_of(member(answer, "gitVersion"));
        if (version.empty()) {
            throw std::runtime_error{"the answer is not that of a cluster"};
        }
        configured_ = resolved_;
        co_return version;
    } catch (const std::exception&) {
        // The kubeconfig may be mended before the next try, and a proxy reads it only once.
        proxy_.reset();
        throw;
    }
}

awaitable<boost::json::value> api_client::call(http_call request, clock::time_point deadline) {
    bool renewed_credentials = false;
    for (retry_delay delay;;) {
        auto pause = delay.next();
        try {
            api_connection connection{strand_};
            co_return co_await call_once(connection, request, deadline);
        } catch (const kubernetes_api_error& refusal) {
            pause = std::max<std::chrono::milliseconds>(pause, refusal.retry_after);
            const bool renews =
                refusal.cause == kubernetes_cause::unauthenticated && !std::exchange(renewed_credentials, true);
            if ((refusal.cause != kubernetes_cause::try_again && !renews) || after(pause) >= deadline) {
                throw;
            }
        }
        co_await sleep_for(pause);
    }
}

awaitable<boost::json::value> api_client::call_once(api_connection& connection, http_call request,
                                                    clock::time_point deadline) {
    co_await connect(connection, deadline);
    http_exchange exchange{connection.socket, "the API server"};
    const auto status = co_await exchange.send(std::move(request), deadline);
    const auto body = co_await exchange.read_body(deadline);
    if (status < 300) {
        co_return parse_json(body);
    }
    auto refusal = kubernetes_api_error::from_answer(status, body);
    if (refusal.cause == kubernetes_cause::unauthenticated) {
        // The kubeconfig may have newer credentials than those that the proxy has read.
        retire(connection.proxy);
    }
    throw std::move(refusal);
}

awaitable<void> api_client::connect(api_connection& connection, clock::time_point deadline) {
    for (bool last_try = false;; last_try = true) {
        connection.proxy = co_await running_proxy(deadline);
        try {
            co_await connection.proxy->connect(connection.socket, deadline);
            co_return;
        } catch (const std::system_error& thrown) {
            if (thrown.code() != std::errc::connection_refused) {
                throw;
            }
            retire(connection.proxy);
            if (last_try) {
                throw std::runtime_error{std::string{kubectl_proxy::name} + " keeps ending"};
            }
        }
        connection.socket.close();
    }
}

awaitable<std::shared_ptr<kubectl_proxy>> api_client::running_proxy(clock::time_point deadline) {
    const bool in_time = co_await wait_until(proxy_changes_, [this] { return !starting_proxy_; }, deadline);
    if (!in_time) {
        throw no_answer_in_time{kubectl_proxy::name};
    }
    if (!proxy_) {
        starting_proxy_ = true;
        std::exception_ptr thrown;
        try {
            resolved_ = co_await with_kubeconfig_defaults(configured_, deadline);
            proxy_ = co_await kubectl_proxy::start(resolved_, deadline);
        } catch (...) {
            thrown = std::current_exception();
        }
        starting_proxy_ = false;
        proxy_changes_.notify();
        if (thrown) {
            std::rethrow_exception(thrown);
        }
    }
    co_return proxy_;
}

void api_client::retire(const std::shared_ptr<kubectl_proxy>& proxy) {
    if (proxy_ == proxy) {
        proxy_.reset();
    }
}

std::string api_client::pods_path(std::string_view name) const {
    return path_of("/api/v1", "pods", name);
}

std::string api_client::policies_path(std::string_view name) const {
    return path_of("/apis/networking.k8s.io/v1", "networkpolicies", name);
}

std::string api_client::path_of(std::string_view group, std::string_view kind, std::string_view name) const {
    return std::string{group} + "/namespaces/" + url_escaped(configured_.name_space) + '/' + std::string{kind} +
           (name.empty() ? "" : '/' + url_escaped(name));
}

} // namespace cofferdam
