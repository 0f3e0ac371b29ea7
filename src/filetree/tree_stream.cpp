#include "filetree/tree_stream.hpp"

#include "filetree/entry_access.hpp"

#include <algorithm>
#include <cstring>

namespace cofferdam::filetree {

bool tree_stream::fail(const std::string& path, int error, const char* cause) {
    error_ = error;
    error_message_ = '\'' + root_path_ + (path.empty() ? "" : '/' + path) +
                     "': " + (cause != nullptr ? cause : ::strerrordesc_np(error));
    return false;
}

bool tree_stream::is_forbidden(const std::string& path) {
    return std::ranges::count(forbidden_, path) != 0 &&
           !fail(path, EACCES, "it guards commands, and is kept from them");
}

descriptor tree_stream::reopen_root() const {
    return open_subfolder(open_root_->get(), ".");
}

} // namespace cofferdam::filetree
