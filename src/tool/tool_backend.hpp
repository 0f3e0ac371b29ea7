#pragma once

#include "base/async.hpp"

#include <cofferdam/tools.hpp>

#include <mutex>

namespace cofferdam::tools {

/// Where the tools' requests run: each in a container of its own, or in its tenant's sandbox. For any thread.
class tool_backend {
public:
    /// Throws `std::invalid_argument`.
    tool_backend(runner& through, request like, const options& given);

    const request::settings model;
    const options chosen;

    [[nodiscard]] const cofferdam::options& limits() const;

    /// The request for a call, less its command.
    [[nodiscard]] request::settings begin_request(std::string tool_name, context call) const;

    struct outcome {
        error_code error;
        result run;
        file_report files;
    };
    enum class work { command, change_to_files, look_at_files };
    /// A cancellation ends the work, and then this too gives its outcome.
    awaitable<outcome> perform(request::settings asked, work kind);

private:
    std::shared_ptr<sandbox> sandbox_of(const std::string& tenant);
    void forget(const std::string& tenant, const std::shared_ptr<sandbox>& ended);

    struct lodging {
        std::shared_ptr<sandbox> place;
        clock::time_point last_used;
    };

    runner& runner_;
    std::mutex mutex_;
    std::map<std::string, lodging> sandboxes_;
    clock::time_point next_sweep_;
};

tool make_bash_execute(std::shared_ptr<tool_backend> where);
std::vector<tool> make_file_tools(const std::shared_ptr<tool_backend>& where);

} // namespace cofferdam::tools
