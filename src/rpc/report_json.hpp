#pragma once

// The JSON forms of what the library reports, apart from the result of a run. None ends with a line break.

#include <cofferdam/engine_info.hpp>
#include <cofferdam/sandbox.hpp>
#include <cofferdam/stats.hpp>
#include <cofferdam/store.hpp>

namespace cofferdam::rpc {

std::string file_info_to_json(const file_info& info);

std::string usage_to_json(const sandbox_usage& usage);
std::string sandbox_end_to_json(const sandbox_report& end);

std::string_view stored_kind_name(store::kind kind);
std::string stored_entry_to_json(const std::string& path, const store::entry& entry);
std::string stored_tree_to_json(const store::summary& tree);

std::string stats_to_json(const stats& snapshot);
std::string engine_to_json(const engine_info& info);

std::string image_id_to_json(const image_report& report);

} // namespace cofferdam::rpc
