#include "guest/jobs/command_files.hpp"

#include "guest/posix.hpp"
#include "posix/staged_file.hpp"

#include <cerrno>

#include <fcntl.h>
#include <sys/stat.h>

namespace cofferdam::guest {

std::string write_command_files(const protocol::command& command) {
    if (command.file.verb != protocol::file_verb::none) {
        return {};
    }
    const auto& names = command.file_names;
    if (command.file_contents.size() != names.size() || command.file_modes.size() != names.size()) {
        return "the command's files are malformed";
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (const auto slash = names[i].rfind('/');
            slash != std::string::npos && !make_folders(names[i].substr(0, slash))) {
            return describe_error("cannot make the folder of " + names[i], errno);
        }
        const auto mode = command.file_modes[i];
        const descriptor file{::open(names[i].c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
        if (!file || !write_all(file.get(), command.file_contents[i]) ||
            (mode != protocol::command::default_file_mode && ::fchmod(file.get(), mode & 0777U) != 0)) {
            return describe_error("cannot write " + names[i], errno);
        }
    }
    return {};
}

} // namespace cofferdam::guest
