#include "engine/kubernetes/attached_pod.hpp"

#include "engine/kubernetes/manifest.hpp"
#include "engine/kubernetes/pod_calls.hpp"

namespace cofferdam {

using namespace std::chrono_literals;

void attached_pod::add_to_setup(protocol::setup& setup) const {
    const auto& cluster = cluster_->config.kubernetes;
    setup.stream_key = key_;
    setup.loopback_only = guest_limits_network(cluster);
    setup.command_user = spec_.user;
    // The pod's pause process runs as the commands' user, and so counts towards the limit. A guest that is root
    // does not.
    setup.max_processes = guest_limits_pids(spec_, cluster) ? *spec_.pids + (spec_.separate_guest_user ? 0 : 1) : 0;
}

std::vector<run_warning> attached_pod::take_warnings(const protocol::hello& hello) {
    if (!hello.oom_ends_container || !spec_.memory || cluster_->config.kubernetes.accepted_gaps.contains("oom-group")) {
        return {};
    }
    return {{warning_code::oom_ends_container,
             "on this node, running out of memory ends the whole pod, with its sandbox and its copy of the "
             "workspace; set the kubelet's singleProcessOOMKill, or accept that with '--accept-gap oom-group'"}};
}

awaitable<std::string> attached_pod::image_id(clock::time_point /*deadline*/) {
    co_return image_id_;
}

void attached_pod::read(std::span<char> buffer, std::function<void(std::size_t)> done) {
    stream_->read(buffer, [this, buffer, done = std::move(done)](std::size_t size) {
        cipher_.apply(buffer.first(size));
        ended_unexpectedly_ = ended_unexpectedly_ || (size == 0 && !end_requested_);
        done(size);
    });
}

void attached_pod::write(std::string_view bytes, std::function<void(bool)> done) {
    stream_->write(bytes, std::move(done));
}

void attached_pod::close_input() {
    end_requested_ = true;
    stream_->close_input();
}

awaitable<void> attached_pod::kill() {
    end_requested_ = true;
    const auto removal = co_await delete_pod();
    // The connection may have broken unnoticed, and then the stream would outlive the pod.
    if (removal.gone) {
        stream_->close();
    }
}

awaitable<container_exit> attached_pod::remove() {
    end_requested_ = true;
    stream_->close();
    pod_status status;
    if (ended_unexpectedly_) {
        status = co_await fetch_final_status();
    }
    auto& error = status.error;
    auto removal = co_await delete_pod();
    // When the attach breaks, the guest's stdin ends, and it exits as if all were well.
    if (const auto fault = stream_->fault(); ended_unexpectedly_ && !fault.empty() && (!error || status.completed)) {
        error.emplace(errc::attach_failed, "the attach to the pod broke: " + fault);
    }
    if (removal.gone) {
        removal.out_of_memory = status.out_of_memory;
        removal.message = error ? error->what() : one_line(stream_->errors());
        removal.cause = error && error->code() != errc::start_failed ? error->code() : removal.cause;
    }
    co_return removal;
}

/// The kubelet takes a moment to report a container's end. That is waited for even if the attach only seems to have
/// broken, because the API server's last message is lost if it closes the connection while the host writes.
awaitable<pod_status> attached_pod::fetch_final_status() {
    for (const auto deadline = after(5s);;) {
        auto status = co_await fetch_pod_status(cluster_->api, name_, after(cluster_->config.probe_timeout));
        if (!status.running || status.error || stream_->has_certainly_failed() || clock::now() >= deadline) {
            co_return status;
        }
        co_await sleep_for(250ms);
    }
}

awaitable<container_exit> attached_pod::delete_pod() {
    return remove_pod(cluster_->api, name_, after(cluster_->config.stop_timeout));
}

} // namespace cofferdam
