#pragma once

// A tree stream carries a tree of files, in either direction. Each record is a `file_entry`, encoded as one string. A
// file's bytes follow its record. A folder's entries follow its record, up to an end record, whose mode is 0. One more
// end record ends the stream.
//
// A stream of changes has only some paths, each in its current state, and the folders above them. It can say that a
// path is absent. Its entries replace those of any kind, and their modes are exact. In any other stream the
// receiver's umask applies, and a folder that exists keeps its own mode and time.
//
// Records have names and no paths, and both ends go from open folder to open folder without following a link. So no
// stream can make the unpacker write outside its folder.

#include "protocol/codec.hpp"
#include "protocol/files.hpp"

#include <climits>

#include <sys/stat.h>

namespace cofferdam::filetree {

using protocol::file_entry;

/// The mode of a record which says that its path is absent.
inline constexpr std::uint32_t absent_mode = S_IFMT;
/// In the mode of a file's record, this says that the sender's file was edited and not replaced.
inline constexpr std::uint32_t edited_in_place = 1U << 16U;
inline constexpr std::uint64_t max_record_size = 2UL * PATH_MAX;

/// Returns the modification time in the unit of a record.
inline std::uint64_t modified_us(const struct stat& status) {
    return static_cast<std::uint64_t>((status.st_mtim.tv_sec * 1'000'000) + (status.st_mtim.tv_nsec / 1000));
}

} // namespace cofferdam::filetree
