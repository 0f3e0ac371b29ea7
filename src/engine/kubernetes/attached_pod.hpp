#pragma once

#include "base/digest.hpp"
#include "base/text.hpp"
#include "engine/engine.hpp"
#include "engine/kubernetes/attachment.hpp"
#include "engine/kubernetes/pod_status.hpp"

namespace cofferdam {

/// What a Kubernetes engine shares with its pods.
struct cluster_access {
    cluster_access(executor strand, options settings)
        : config(std::move(settings)), api(std::move(strand), config.kubernetes) {}

    options config;
    api_client api;
};

/// A running pod, whose stream is an `attachment`. The guest encrypts its output, because the node logs it.
class attached_pod final : public container {
public:
    attached_pod(std::shared_ptr<cluster_access> cluster, std::string name, container_spec spec, std::string image_id,
                 std::shared_ptr<attachment> stream)
        : cluster_(std::move(cluster)), name_(std::move(name)), spec_(std::move(spec)), image_id_(std::move(image_id)),
          stream_(std::move(stream)) {}

    [[nodiscard]] const std::string& name() const override { return name_; }
    void add_to_setup(protocol::setup& setup) const override;
    std::vector<run_warning> take_warnings(const protocol::hello& hello) override;
    awaitable<std::string> image_id(clock::time_point deadline) override;

    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override;
    void write(std::string_view bytes, std::function<void(bool)> done) override;
    void close_input() override;
    awaitable<void> kill() override;
    awaitable<container_exit> remove() override;

private:
    awaitable<pod_status> fetch_final_status();
    awaitable<container_exit> delete_pod();

    std::shared_ptr<cluster_access> cluster_;
    std::string name_;
    container_spec spec_;
    std::string image_id_;
    std::shared_ptr<attachment> stream_;
    std::string key_ = random_bytes(32);
    chacha20 cipher_{key_};
    bool end_requested_ = false;
    bool ended_unexpectedly_ = false;
};

} // namespace cofferdam
