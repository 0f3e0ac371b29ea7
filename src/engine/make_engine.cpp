#include "engine/make_engine.hpp"

#include "engine/docker/docker_engine.hpp"
#include "engine/kubernetes/kubernetes_engine.hpp"
#include "engine/oci/oci_engine.hpp"

namespace cofferdam {

std::shared_ptr<engine> make_engine(const executor& strand, const options& config) {
    switch (config.engine) {
    case engine_kind::docker_api:
        return make_docker_api_engine(strand, config);
    case engine_kind::kubernetes:
        return make_kubernetes_engine(strand, config);
    case engine_kind::oci:
        return std::make_shared<oci::oci_engine>(strand, config);
    case engine_kind::host:
        return make_host_engine(strand, config);
    case engine_kind::docker_cli:
        break;
    }
    return make_docker_cli_engine(strand, config);
}

} // namespace cofferdam
