#include "guest/files/file_service.hpp"

#include "guest/files/operations.hpp"
#include "guest/posix.hpp"

#include <csignal>
#include <cstring>

namespace cofferdam::guest {

int files::report_error(const file_request& req, int error, const std::string& cause) {
    write_all(STDERR_FILENO, '\'' + req.path + "': " + (cause.empty() ? std::strerror(error) : cause));
    return error;
}

int run_file_operation(const protocol::file_request& req, const std::string& cwd) {
    // With the signal ignored, a write beyond the file size limit fails with an error that can be reported.
    std::ignore = std::signal(SIGXFSZ, SIG_IGN);
    if (!cwd.empty() && ::chdir(cwd.c_str()) != 0 && !req.path.starts_with('/')) {
        const int error = errno;
        write_all(STDERR_FILENO, describe_error("from '" + cwd + '\'', error));
        return error;
    }
    using protocol::file_verb;
    switch (req.verb) {
    case file_verb::read:
        return files::read_file(req);
    case file_verb::write:
        return files::write_file(req);
    case file_verb::edit:
        return files::edit_file(req);
    case file_verb::stat:
        return files::stat_entry(req);
    case file_verb::list:
        return files::list_entries(req);
    case file_verb::remove:
        return files::remove_entry(req);
    case file_verb::copy_in:
        return files::copy_in(req);
    case file_verb::copy_out:
        return files::copy_out(req);
    case file_verb::scan:
        return files::scan_workspace(req);
    case file_verb::receive_changes:
        return files::receive_changes(req);
    case file_verb::send_changes:
        return files::send_changes(req);
    case file_verb::none:
        break;
    }
    return files::report_error(req, ENOSYS);
}

} // namespace cofferdam::guest
