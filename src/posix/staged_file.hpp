#pragma once

// The guest uses this too. Functions that fail set errno.

#include "posix/descriptor.hpp"

#include <string>

#include <sys/types.h>

namespace cofferdam {

/// A new file that gets its name only when it is complete. It then replaces what had that name, and never writes
/// through a link.
class staged_file {
public:
    /// Creates the file in `folder`, which must outlive this object.
    staged_file(const descriptor& folder, mode_t mode);
    staged_file(const staged_file&) = delete;
    staged_file& operator=(const staged_file&) = delete;
    ~staged_file();

    /// The descriptor is invalid if the file could not be created.
    [[nodiscard]] const descriptor& file() const { return file_; }
    /// Gives the file its name. Returns false on failure.
    [[nodiscard]] bool commit(const std::string& name);

private:
    const descriptor& folder_;
    descriptor file_;
    std::string temporary_name_; ///< Empty while the file has no name.
};

/// Opens a folder with O_PATH, after creating it and its parents if they are missing.
descriptor make_folders(const std::string& path);

} // namespace cofferdam
