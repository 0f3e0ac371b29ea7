#include "runner/image_puller.hpp"

#include "base/scope_exit.hpp"
#include "base/text.hpp"
#include "engine/image_name.hpp"
#include "runner/runner_impl.hpp"

namespace cofferdam::detail {
namespace {

using namespace std::chrono_literals;

/// How long a failed pull answers for later runs too, so that a queue of them does not flood the registry.
constexpr auto pull_failure_lifetime = 2s;
/// How long the record of a pull is kept for runs whose starts were under way during it.
constexpr auto pull_record_lifetime = 5min;
constexpr std::size_t max_pull_log = 1UL << 20U;

} // namespace

struct image_puller::shared_pull {
    std::string image;
    shared_operation op;
    std::uint64_t work_id = 0;
    std::size_t waiters = 0;
    bool image_missing = false; ///< Whether a start has failed for lack of the image.
    bool even_snapshot = false; ///< Whether to pull although the name is that of a snapshot.

    notifier changes;
    std::optional<clock::time_point> ended_at;
    std::optional<failure> error;
    image_report report;

    /// A pull that is being stopped takes no more waiters.
    [[nodiscard]] bool under_way() const { return !ended_at && !op->cancelled(); }
};

bool image_puller::policy_covers(const std::string& image) const {
    // The default image is built and not published, so an image of its name in a registry would be a stranger's.
    return runner_.config.pull != pull_policy::never && runner_.engine->images() != nullptr &&
           !same_image_name(image, default_image) && !image.starts_with("sha256:");
}

awaitable<void> image_puller::pass_gate(operation& op, std::string run_id, const std::string& image,
                                        const request::settings& settings, std::string approval_token) const {
    request subject;
    subject.image(image).tenant(settings.tenant).label(settings.label).tool(settings.tool).intent(settings.intent);
    subject.workflow_state(settings.workflow_state).approval_token(std::move(approval_token));
    return runner_.gateway.pass_action(op, std::move(run_id), policy::action::pull_image, with_default_tag(image),
                                       std::move(subject));
}

bool image_puller::must_pull_before_start(const std::string& image) const {
    if (!policy_covers(image)) {
        return false;
    }
    const auto key = with_default_tag(image);
    const auto found = pulls_.find(key);
    return (found != pulls_.end() && found->second->under_way() && found->second->image_missing) ||
           (runner_.config.pull == pull_policy::always && !up_to_date_.contains(key));
}

awaitable<void> image_puller::pull_before_start(operation& op, std::string image) {
    op.throw_if_cancelled();
    co_await wait_for(op, find_or_begin(image, clock::now()));
}

bool image_puller::can_remedy(const failure& start_failure, const std::string& image) const {
    return start_failure.code() == errc::image_missing && policy_covers(image);
}

awaitable<void> image_puller::pull_missing(operation& op, std::string image, clock::time_point asked_at) {
    op.throw_if_cancelled();
    const auto pull = find_or_begin(image, asked_at);
    pull->image_missing = true;
    co_await wait_for(op, pull);
}

awaitable<void> image_puller::pull_now(operation& op, std::string image, image_report& report) {
    op.throw_if_cancelled();
    const auto found = pulls_.find(with_default_tag(image));
    const auto pull = found != pulls_.end() && found->second->under_way() ? found->second : begin(image);
    pull->even_snapshot = true;
    const scope_exit fill_in{[&] { report = pull->report; }};
    co_await wait_for(op, pull);
}

std::shared_ptr<image_puller::shared_pull> image_puller::find_or_begin(const std::string& image,
                                                                       clock::time_point asked_at) {
    if (const auto found = pulls_.find(with_default_tag(image)); found != pulls_.end()) {
        const auto& pull = *found->second;
        const auto valid_for = pull.error ? pull_failure_lifetime : 0s;
        if (!pull.op->cancelled() && (!pull.ended_at || *pull.ended_at + valid_for > asked_at)) {
            return found->second;
        }
    }
    return begin(image);
}

std::shared_ptr<image_puller::shared_pull> image_puller::begin(const std::string& image) {
    std::erase_if(pulls_, [now = clock::now()](const auto& entry) {
        return entry.second->ended_at && now - *entry.second->ended_at > pull_record_lifetime;
    });
    auto pull = std::make_shared<shared_pull>();
    pull->image = image;
    pull->op = std::make_shared<operation>(runner_.strand);
    pull->work_id = runner_.register_work(pull->op);
    pulls_[with_default_tag(image)] = pull;
    // The handler keeps the runner, and so this object, alive until the pull has ended.
    spawn(runner_.strand, perform(pull),
          [this, pull, runner = runner_.shared_from_this()](const failure& cause) { end(*pull, cause); });
    return pull;
}

awaitable<void> image_puller::wait_for(operation& op, std::shared_ptr<shared_pull> pull) {
    ++pull->waiters;
    const scope_exit leave{[&] {
        if (--pull->waiters == 0 && !pull->ended_at) {
            pull->op->cancel(asio::cancellation_type::terminal);
        }
    }};
    co_await op.wait_until(pull->changes, [&] { return pull->ended_at.has_value(); });
    if (pull->error) {
        throw failure{*pull->error};
    }
}

awaitable<void> image_puller::perform(std::shared_ptr<shared_pull> pull) {
    auto& images = *runner_.engine->images();
    const line_handler on_progress = [this, pull](std::string_view line) {
        report_progress(pull->image, pull->report, line);
    };
    std::optional<failure> error;
    try {
        auto image = co_await images.find_image(pull->image);
        // A snapshot is made here. Whatever has its name in a registry is another image.
        if (!image || !image->snapshot || pull->even_snapshot) {
            const auto previous_id = image ? image->id : "";
            pull->op->throw_if_cancelled();
            co_await images.pull_image(*pull->op, pull->image, on_progress);
            image = co_await images.find_image(pull->image);
            if (!image) {
                throw std::runtime_error{"the client succeeded, but the engine does not have it"};
            }
            if (image->id != previous_id || pull->image_missing) {
                runner_.pool().replace_image(pull->image);
            }
        }
        pull->report.id = image->id;
    } catch (const failure& cause) {
        error = cause;
    } catch (const std::exception& thrown) {
        error.emplace(errc::pull_failed, "the image " + quote(pull->image) + " was not pulled: " + thrown.what());
    }
    end(*pull, std::move(error));
}

void image_puller::report_progress(const std::string& image, image_report& report, std::string_view line) const {
    auto& log = report.log;
    log.append(line).push_back('\n');
    log.erase(0, log.size() - std::min(log.size(), max_pull_log));
    try {
        if (runner_.config.on_pull_progress) {
            runner_.config.on_pull_progress(image, line);
        }
    } catch (const std::exception& thrown) {
        runner_.log.warn("on_pull_progress threw: " + one_line(thrown.what()));
    } catch (...) {
        runner_.log.warn("on_pull_progress threw");
    }
}

void image_puller::end(shared_pull& pull, std::optional<failure> error) {
    if (!error && runner_.config.pull == pull_policy::always) {
        up_to_date_.insert(with_default_tag(pull.image));
    }
    pull.error = std::move(error);
    pull.ended_at = clock::now();
    pull.changes.notify();
    runner_.unregister_work(pull.work_id);
}

} // namespace cofferdam::detail
