#include "engine/kubernetes/pod_watch.hpp"

#include "base/json.hpp"

namespace cofferdam {

awaitable<boost::json::value> pod_watch::next(clock::time_point deadline) {
    for (;;) {
        try {
            if (!listed_version_) {
                co_return co_await list(deadline);
            }
            auto pod = co_await read_change(deadline);
            if (pod) {
                co_return std::move(*pod);
            }
        } catch (const std::exception& thrown) {
            // A watch whose credentials have expired is followed by a list, which renews them.
            const auto cause = kubernetes_cause_of(thrown);
            if (cause == kubernetes_cause::request_denied ||
                (cause == kubernetes_cause::unauthenticated && !listed_version_)) {
                throw;
            }
        }
        events_.reset();
        connection_.reset();
        listed_version_.reset();
        const auto pause = std::min<clock::duration>(delay_.next(), deadline - clock::now());
        co_await sleep_for(pause);
        if (clock::now() >= deadline) {
            throw no_answer_in_time{"the watch of the pod"};
        }
    }
}

awaitable<boost::json::value> pod_watch::list(clock::time_point deadline) {
    const http_call request{"GET", query()};
    const auto answer = co_await api_.call(request, deadline);
    if (member(answer, "kind") != "PodList") {
        throw std::runtime_error{"the answer is not a list of pods"};
    }
    listed_version_ = text_of(member(member(answer, "metadata"), "resourceVersion"));
    const auto pods = items(member(answer, "items"));
    co_return pods.empty() ? boost::json::value() : pods.front();
}

/// Returns nothing if the watch has ended.
awaitable<std::optional<boost::json::value>> pod_watch::read_change(clock::time_point deadline) {
    if (!events_) {
        connection_.emplace(api_.strand());
        co_await api_.connect(*connection_, deadline);
        events_.emplace(connection_->socket, "the API server");
        const http_call request{"GET", query() + "&watch=true&resourceVersion=" + url_escaped(*listed_version_)};
        const auto status = co_await events_->send(request, deadline);
        if (status >= 300) {
            const auto body = co_await events_->read_body(deadline);
            throw kubernetes_api_error::from_answer(status, body);
        }
    }
    const auto line = co_await events_->read_line(deadline);
    const auto event = parse_json(line.value_or(""));
    const auto& type = member(event, "type");
    std::optional<boost::json::value> pod;
    if (type == "DELETED") {
        pod.emplace();
    } else if (type == "ADDED" || type == "MODIFIED") {
        pod.emplace(member(event, "object"));
    }
    co_return pod;
}

std::string pod_watch::query() const {
    return api_.pods_path() + "?fieldSelector=" + url_escaped("metadata.name=" + name_);
}

} // namespace cofferdam
