#pragma once

// The guest's own operations, as the argv of a `command`. Each exits with 0; or with errno, and the cause on stderr.
//
//   read_file PATH OFFSET LENGTH MOST   stdout: a `file_entry`, then the bytes; EFBIG if those are over MOST
//   write_file PATH SIZE                stdin: the bytes
//   edit_file PATH once|all SIZE MOST   stdin: SIZE bytes to find, then their replacement; stdout: how many
//   stat_file PATH                      stdout: a `file_entry`
//   list_files PATH                     stdout: one for each entry
//   remove_file PATH alone|recursive
//   copy_in PATH                        stdin: a tree; see tree.hpp
//   copy_out PATH                       stdout: a tree
//
// And for a travelling workspace, of at most MOST entries; see marks.hpp:
//
//   mark_changes PATH MOST              stdout: its marks
//   take_changes PATH MOST              stdin: a tree of changes; stdout: its marks after them
//   give_changes PATH MOST              stdin: paths, each with a NUL after it; stdout: a tree of those

#include "protocol/codec.hpp"

namespace cofferdam::protocol {

struct file_entry {
    std::string name;
    std::uint32_t mode = 0; ///< With the type.
    std::uint64_t size = 0;
    std::uint64_t modified_us = 0;
    std::string target;
    auto fields() { return std::tie(name, mode, size, modified_us, target); }
};

} // namespace cofferdam::protocol
