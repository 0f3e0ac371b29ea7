#pragma once

#include "base/async_mutex.hpp"
#include "engine/oci/helper.hpp"
#include "engine/piped_container.hpp"

#include <boost/asio/local/stream_protocol.hpp>

namespace cofferdam::oci {

/// What is on the disk for a container before its helper starts.
struct prepared_container {
    layer_store::work_folder folder;
    image_record image;
    std::vector<std::string> scratch; ///< The spec's, and the image's volumes.
};

/// A container whose stream is that of its own helper, which passes it on to the runtime.
class oci_container final : public piped_container {
public:
    /// Starts the helper. Throws if that fails.
    oci_container(const executor& strand, std::shared_ptr<const helper> tool, prepared_container& prepared,
                  std::chrono::milliseconds stop_timeout, helper_channel channel = {});

    awaitable<void> kill() override;
    awaitable<container_exit> remove() override;
    void add_to_setup(protocol::setup& setup) const override;
    awaitable<std::string> image_id(clock::time_point deadline) override;

    [[nodiscard]] const image_record& image() const { return prepared_.image; }

    /// Returns once the helper has set all limits, or has failed. The guest must get its set-up only afterwards.
    awaitable<void> wait_for_limits(clock::time_point deadline);
    /// Sends one of the requests in oci_helper/container.hpp, and returns the words of the answer. Throws on failure.
    awaitable<std::vector<std::string>> ask(std::string request, clock::time_point deadline);

private:
    std::shared_ptr<const helper> helper_;
    prepared_container prepared_;
    std::chrono::milliseconds stop_timeout_;
    asio::local::stream_protocol::socket control_;
    async_mutex asking_;
};

} // namespace cofferdam::oci
