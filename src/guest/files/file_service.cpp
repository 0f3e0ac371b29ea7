#include "guest/files/file_service.hpp"

#include "guest/files/operations.hpp"
#include "guest/posix.hpp"
#include "guest/workspace/read_only_guard.hpp"

#include <csignal>
#include <cstring>

namespace cofferdam::guest {

int files::report_error(const file_request& req, int error, const std::string& cause) {
    write_all(STDERR_FILENO, '\'' + req.path + "': " + (cause.empty() ? std::strerror(error) : cause));
    return error;
}

namespace {

int perform(const protocol::file_request& req) {
    using protocol::file_verb;
    switch (req.verb) {
    case file_verb::read:
        return files::read_file(req);
    case file_verb::read_small:
        return files::read_small_files(req);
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
    case file_verb::save_mounts:
        return files::save_mounts(req);
    case file_verb::save_home:
        return files::save_home(req);
    case file_verb::restore_mounts:
        return files::restore_mounts(req);
    case file_verb::restore_home:
        return files::restore_home(req);
    case file_verb::none:
        break;
    }
    return files::report_error(req, ENOSYS);
}

} // namespace

int run_file_operation(const protocol::command& command, const read_only_guard* read_only) {
    // With the signal ignored, a write beyond the file size limit fails with an error that can be reported.
    std::ignore = std::signal(SIGXFSZ, SIG_IGN);
    const int cwd_error = command.cwd.empty() || ::chdir(command.cwd.c_str()) == 0 ? 0 : errno;
    const auto check = [&](const protocol::file_request& req) {
        if (cwd_error != 0 && !req.path.starts_with('/')) {
            write_all(STDERR_FILENO, describe_error("from '" + command.cwd + '\'', cwd_error));
            return cwd_error;
        }
        return read_only != nullptr && read_only->forbids(req) ? files::report_error(req, EROFS) : 0;
    };
    if (command.file_names.empty()) {
        const int error = check(command.file);
        return error != 0 ? error : perform(command.file);
    }
    int error = 0;
    for (std::size_t i = 0; i < command.file_names.size() && error == 0; ++i) {
        const auto mode = command.file_modes[i];
        const protocol::file_request req{.verb = protocol::file_verb::write,
                                         .path = command.file_names[i],
                                         .sets_mode = mode != protocol::command::default_file_mode,
                                         .mode = mode & 0777U};
        error = check(req);
        error = error != 0 ? error : files::write_bytes(req, command.file_contents[i]);
    }
    return error;
}

} // namespace cofferdam::guest
