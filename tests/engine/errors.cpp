// Each engine turns its errors into typed causes. These tests need no engine.

#include "engine/docker/errors.hpp"

#include "base/scope_exit.hpp"
#include "engine/docker/http_client.hpp"
#include "engine/kubernetes/errors.hpp"
#include "engine/make_engine.hpp"
#include "engine/prober.hpp"
#include "testing/shell.hpp"

#include <boost/asio/io_context.hpp>

#include <sys/resource.h>

using namespace cofferdam;
using namespace testing;

namespace {

/// An engine whose client and socket are missing, on a context of its own.
class absent_engine {
public:
    explicit absent_engine(engine_kind kind) {
        options config;
        config.engine = kind;
        config.docker_program = config.kubernetes.kubectl = empty_ / "no-client";
        config.docker_host = "unix://" + (empty_ / "no.sock");
        engine_ = make_engine(context_.get_executor(), config);
    }

    /// Probes the engine, and returns whether the host could stand in for it.
    bool finds_no_engine() {
        const auto probes = std::make_shared<prober>(context_.get_executor(), engine_);
        CHECK(run(probes->info(op_)).error != "");
        return probes->finds_no_engine();
    }

    container_exit remove() { return run(engine_->remove("name")); }

private:
    template <class Value>
    static awaitable<void> store(awaitable<Value> work, std::optional<Value>& value) {
        value = co_await std::move(work);
    }

    template <class Value>
    Value run(awaitable<Value> work) {
        std::optional<Value> value;
        spawn(context_.get_executor(), store(std::move(work), value),
              [](const failure& error) { FAIL_CHECK(std::string{error.what()}); });
        context_.restart();
        context_.run();
        return value.value();
    }

    folder empty_;
    asio::io_context context_;
    operation op_{context_.get_executor()};
    std::shared_ptr<engine> engine_;
};

} // namespace

TEST_CASE("Docker's messages have typed causes") {
    for (const auto& [message, error] :
         {std::pair{"Error response from daemon: No such image: a:latest", docker_error::image_missing},
          {"Error: a: image not known", docker_error::image_missing},
          {"Error: No such container: a", docker_error::container_missing},
          {"removal of container a is already in progress", docker_error::removal_in_progress},
          {"network with name a already exists", docker_error::network_exists},
          {"network a not found", docker_error::network_missing},
          {"no space left on device", docker_error::other}}) {
        CHECK_MESSAGE(classify_docker_error(message) == error, std::string{message});
    }
}

TEST_CASE("the API's status decides, whatever the wording") {
    const auto cause_of = [](unsigned status, const char* message) {
        return classify_docker_error(docker_api_error{status, message}, docker_error::image_missing,
                                     docker_error::image_in_use);
    };
    CHECK(cause_of(404, "reworded") == docker_error::image_missing);
    CHECK(cause_of(409, "a parent is not found") == docker_error::image_in_use);
    CHECK(cause_of(500, "image is in use by a container") == docker_error::image_in_use);
    CHECK(cause_of(500, "no space left on device") == docker_error::other);
}

TEST_CASE("a failed start on Docker is blamed only on what its spec has asked for") {
    auto spec = make_spec({}, host_folder{"/work", 1, 2, 0, 0});
    spec.channel_socket = "/dev/shm/cofferdam-channel-a/socket";
    const auto fault_of = [&](const std::string& message) { return classify_docker_start_error(spec, message); };
    const std::string no_source = "bind source path does not exist: ";
    CHECK(fault_of(no_source + spec.channel_socket) == start_fault::channel_not_mountable);
    CHECK(fault_of("cannot mount /dev/cofferdam") == start_fault::channel_not_mountable);
    CHECK(fault_of(no_source + "/work/") == start_fault::workspace_not_found);
    CHECK(fault_of("statfs /work: no such file or directory") == start_fault::workspace_not_found);
    CHECK(fault_of(no_source + "/elsewhere") == start_fault::other);
    CHECK(fault_of("stat /.cofferdam/guest: no such file or directory") == start_fault::guest_missing);
    CHECK(fault_of("No such image: registry/dev/cofferdam") == start_fault::other);

    spec.channel_socket.clear();
    spec.workspace_copied = true;
    CHECK(fault_of("cannot mount /dev/cofferdam") == start_fault::other);
    CHECK(fault_of(no_source + "/work/") == start_fault::other);
}

TEST_CASE("the Status of a refusal by Kubernetes decides its cause") {
    const auto cause_of = [](unsigned code, const std::string& reason, const std::string& message = "reworded") {
        const auto status = R"({"kind": "Status", "reason": ")" + reason + R"(", "message": ")" + message + "\"}";
        return kubernetes_api_error::from_answer(code, status).cause;
    };
    CHECK(cause_of(403, "Forbidden", "is forbidden: exceeded quota: none") == kubernetes_cause::quota_exceeded);
    CHECK(cause_of(403, "Forbidden", "is forbidden: violates PodSecurity") == kubernetes_cause::request_denied);
    CHECK(cause_of(409, "Conflict", "the quota: has changed") == kubernetes_cause::try_again);
    CHECK(cause_of(409, "AlreadyExists") == kubernetes_cause::already_exists);
    CHECK(cause_of(404, "NotFound") == kubernetes_cause::not_found);
    CHECK(cause_of(401, "Unauthorized") == kubernetes_cause::unauthenticated);
    CHECK(cause_of(500, "InternalError", "a webhook: connect: connection refused") == kubernetes_cause::other);
    CHECK(cause_of(500, "", "a kubelet: connect: connection refused") == kubernetes_cause::other);

    const auto throttled =
        kubernetes_api_error::from_answer(429, R"({"kind": "Status", "details": {"retryAfterSeconds": 3}})");
    CHECK(throttled.cause == kubernetes_cause::try_again);
    CHECK(throttled.retry_after.count() == 3);
}

TEST_CASE("an answer without a Status never means that a pod is gone") {
    CHECK(kubernetes_api_error::from_answer(404, "404 page not found").cause == kubernetes_cause::request_denied);
    const auto refused = kubernetes_api_error::from_answer(500, "dial tcp 127.0.0.1:1: connect: connection refused\n");
    CHECK(refused.cause == kubernetes_cause::no_cluster);
    CHECK_HAS(std::string{refused.what()}, "127.0.0.1:1");
}

TEST_CASE("the reasons in a pod's status have typed causes") {
    CHECK(classify_status_reason("ImagePullBackOff") == kubernetes_cause::image_unavailable);
    CHECK(classify_status_reason("ImageInspectError") == kubernetes_cause::image_unavailable);
    CHECK(classify_status_reason("CreateContainerError") == kubernetes_cause::container_error);
    CHECK(classify_status_reason("PodInitializing") == kubernetes_cause::other);
}

TEST_CASE("on every engine, a host that is out of descriptors is told from a missing engine") {
    for (const auto kind : {engine_kind::docker_cli, engine_kind::docker_api, engine_kind::kubernetes}) {
        absent_engine absent{kind};
        CHECK(absent.finds_no_engine());

        rlimit before{};
        REQUIRE(::getrlimit(RLIMIT_NOFILE, &before) == 0);
        const scope_exit restore{[&] { ::setrlimit(RLIMIT_NOFILE, &before); }};
        const rlimit none{0, before.rlim_max};
        REQUIRE(::setrlimit(RLIMIT_NOFILE, &none) == 0);
        CHECK_FALSE(absent.finds_no_engine());
    }
}

TEST_CASE("on every engine, a removal that fails says so and does not throw") {
    for (const auto kind :
         {engine_kind::docker_cli, engine_kind::docker_api, engine_kind::kubernetes, engine_kind::host}) {
        const auto exit = absent_engine{kind}.remove();
        CHECK_FALSE(exit.gone);
        CHECK(exit.message != "");
    }
}
