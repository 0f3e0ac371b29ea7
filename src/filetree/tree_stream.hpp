#pragma once

// Both ends of a tree stream. filetree/stream_format.hpp describes the format.

#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"
