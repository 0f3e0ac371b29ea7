#pragma once

// The guest uses this too. Functions that fail set errno.

#include "posix/descriptor.hpp"

#include <string>

#include <sys/types.h>

namespace cofferdam {

/// A new file that gets its name only when it is whole. It then replaces what had that name, and never writes through
/// a link.
class staged_file {
public:
    /// `folder` outlives this.
    staged_file(const descriptor& folder, mode_t mode);
    staged_file(const staged_file&) = delete;
    staged_file& operator=(const staged_file&) = delete;
    ~staged_file();

    /// Invalid if it could not be made.
    [[nodiscard]] const descriptor& file() const { return file_; }
    [[nodiscard]] bool commit(const std::string& name);

private:
    const descriptor& folder_;
    descriptor file_;
    std::string interim_name_; ///< Empty while the file has no name.
};

/// Opens a folder, making it and its parents if need be.
descriptor make_folders(const std::string& path);

} // namespace cofferdam
