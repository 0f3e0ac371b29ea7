#include "engine/oci/container.hpp"

#include "base/text.hpp"
#include "engine/oci/image_archive.hpp"

#include <boost/asio/read_until.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <iterator>
#include <sstream>

namespace cofferdam::oci {
namespace {

program run_command(const helper& tool, const std::string& name, const helper_channel& channel) {
    auto call = tool.command("run", name);
    call.channel = channel.theirs.get();
    return call;
}

} // namespace

oci_container::oci_container(const executor& strand, std::shared_ptr<const helper> tool, prepared_container& prepared,
                             std::chrono::milliseconds stop_timeout, helper_channel channel)
    : piped_container(strand, run_command(*tool, prepared.folder.name(), channel), prepared.folder.name()),
      helper_(std::move(tool)), prepared_(std::move(prepared)), stop_timeout_(stop_timeout), control_(strand) {
    control_.assign({}, channel.ours.get());
    channel.ours.release();
    if (const auto& built_for = image().architecture; !built_for.empty() && built_for != image_architecture()) {
        add_warnings({other_platform_warning("platform (linux/" + one_line(built_for) + ") is not this machine's")});
    }
}

awaitable<void> oci_container::kill() {
    error_code ignored;
    control_.shutdown(asio::socket_base::shutdown_both, ignored);
    co_return;
}

awaitable<container_exit> oci_container::remove() {
    co_await kill();
    const auto exit = co_await process().finish(after(stop_timeout_), false);
    // The helper deletes the folder last. If it has been killed, another does its work.
    std::string problem;
    if (prepared_.folder.exists()) {
        problem = co_await helper_->release(name());
    }
    co_return container_exit{problem.empty(), exit.errors.empty() ? problem : one_line(exit.errors)};
}

void oci_container::add_to_setup(protocol::setup& setup) const {
    setup.allow_list = true;
    setup.scratch = prepared_.scratch;
}

awaitable<std::string> oci_container::image_id(clock::time_point /*deadline*/) {
    co_return "sha256:" + image().id;
}

awaitable<void> oci_container::wait_for_limits(clock::time_point deadline) {
    try {
        co_await ask("started", deadline);
    } catch (const std::exception&) {
        // The container is ending, and its removal gives the cause.
        co_return;
    }
}

awaitable<std::vector<std::string>> oci_container::ask(std::string request, clock::time_point deadline) {
    async_lock lock{asking_, control_.get_executor()};
    co_await lock.acquire();
    // An answer that is late would pass for the next one, so the container ends.
    const watchdog timeout{control_.get_executor(), deadline, [this] {
                               error_code ignored;
                               control_.shutdown(asio::socket_base::shutdown_both, ignored);
                           }};
    request += '\n';
    std::string answer;
    error_code error;
    co_await asio::async_write(control_, asio::buffer(request), asio::redirect_error(asio::use_awaitable, error));
    co_await asio::async_read_until(control_, asio::dynamic_buffer(answer), '\n',
                                    asio::redirect_error(asio::use_awaitable, error));
    if (timeout.fired()) {
        throw no_answer_in_time{"the container's helper"};
    }
    if (error || !answer.starts_with("ok")) {
        throw std::runtime_error{error ? "the container has ended" : one_line(answer.substr(answer.find(' ') + 1))};
    }
    std::istringstream rest{answer.substr(2)};
    co_return std::vector<std::string>(std::istream_iterator<std::string>{rest}, {});
}

} // namespace cofferdam::oci
