// What a guest sends.

#include "base/encoding.hpp"
#include "base/scope_exit.hpp"
#include "connection/cell_outputs.hpp"
#include "filetree/scan.hpp"
#include "filetree/tree_packer.hpp"
#include "filetree/tree_unpacker.hpp"
#include "fuzz/targets.hpp"
#include "protocol/tunnel.hpp"
#include "testing/wire.hpp"

#include <algorithm>
#include <filesystem>

#include <fcntl.h>
#include <sys/fsuid.h>
#include <unistd.h>

namespace fuzz {
namespace {

using namespace cofferdam;
using namespace testing;
namespace fs = std::filesystem;

/// What decodes has one encoding.
template <class... Messages>
void decode_as_each(std::string_view payload) {
    const auto round_trip = [&](auto message) {
        if (message) {
            std::string again;
            protocol::put_all(again, message->fields());
            require(again == payload);
        }
    };
    (round_trip(protocol::decode<Messages>(payload)), ...);
}

std::string encode_scan(const filetree::tree_scan& scan) {
    std::string bytes;
    for (const auto& [path, found] : scan.stamps) {
        filetree::append_scan_record(bytes, path, found, filetree::scan_limit::none);
    }
    for (const auto& [path, limit] : scan.incomplete) {
        filetree::append_scan_record(bytes, path, {}, limit);
    }
    return bytes;
}

void check_payload(std::string_view payload) {
    using namespace protocol;
    using namespace filetree;
    require(payload.size() <= max_payload);
    decode_as_each<setup, hello, protocol::select, command, started, start_failed, skipped, input_credit, finished,
                   reset_done, tunnel_event, progress, usage, file_entry>(payload);
    if (const auto data = tunnel_data::decode(payload)) {
        std::string frame;
        data->append_to(frame);
        require(frame.substr(header_size) == payload);
    }
    // Whatever a cell sends, the result's texts are UTF-8.
    cell_outputs displayed{payload.size()};
    result outcome;
    displayed.add(payload);
    displayed.finish(outcome);
    for (const auto& bundle : outcome.outputs) {
        require(std::ranges::none_of(
            bundle, [](const auto& form) { return repair_utf8(form.first + ' ' + form.second).has_value(); }));
    }
    if (const auto scan = decode_scan(payload)) {
        require(decode_scan(encode_scan(*scan)) == scan);
    }
}

/// The frames that `input` begins with, encoded again.
std::string reframed(std::string_view input, bool split) {
    protocol::frame_decoder decoder;
    std::string wire;
    for (auto part : parts_of(input, split)) {
        while (!part.empty() && !decoder.corrupt()) {
            const auto space = decoder.prepare();
            require(!space.empty());
            const auto size = part.copy(space.data(), space.size());
            part.remove_prefix(size);
            decoder.commit(size);
            while (const auto frame = decoder.next()) {
                check_payload(frame->payload);
                protocol::append_frames(wire, frame->type, frame->payload);
            }
        }
    }
    return wire;
}

bool check_frames(std::string_view input) {
    const auto wire = reframed(input, false);
    require(input.starts_with(wire));
    require(reframed(input, true) == wire);
    return !wire.empty();
}

/// Gives the size of the files in it, and opens it up for removal.
std::uint64_t inspect(const fs::path& folder) {
    std::uint64_t bytes = 0;
    fs::permissions(folder, fs::perms::owner_all);
    for (const auto& entry : fs::directory_iterator{folder}) {
        if (const auto status = entry.symlink_status(); fs::is_directory(status)) {
            bytes += inspect(entry.path());
        } else if (!fs::is_symlink(status)) {
            require(fs::is_regular_file(status));
            require((status.permissions() & (fs::perms::set_uid | fs::perms::set_gid)) == fs::perms::none);
            bytes += entry.file_size();
        }
    }
    return bytes;
}

bool check_tree(std::string_view input) {
    constexpr std::uint64_t max_bytes = 64;
    // If a link were followed after all, root would not be the one to write there.
    const auto before = ::setfsuid(65534);
    std::string temp_folder = "/dev/shm/cofferdam-fuzz-XXXXXX";
    require(::mkdtemp(temp_folder.data()) != nullptr);
    const scope_exit clean_up{[&] {
        fs::remove_all(temp_folder);
        ::setfsuid(static_cast<uid_t>(before));
    }};
    bool whole = false;
    for (const char* name : {"/outside", "/copy", "/changes"}) {
        fs::create_directory(temp_folder + name);
    }
    {
        const descriptor root{::open((temp_folder + "/changes").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
        filetree::tree_unpacker copy{temp_folder + "/copy", max_bytes, 8};
        filetree::tree_unpacker changes{temp_folder + "/changes", root, max_bytes, 8};
        for (const auto part : parts_of(input, true)) {
            copy.feed(part);
            changes.feed(part);
        }
        whole = copy.done() || changes.done();
    }
    require(inspect(temp_folder + "/copy") <= max_bytes);
    require(inspect(temp_folder + "/changes") <= max_bytes);
    require(fs::is_empty(temp_folder + "/outside"));
    require(std::distance(fs::directory_iterator{temp_folder}, {}) == 3);
    return whole;
}

} // namespace

target frames() {
    using namespace protocol;
    using namespace filetree;
    std::string marks;
    append_frames(marks, frame_type::out, encode_scan({{{"a/b", {S_IFREG, 1, 2, 3, 4}}}, {{"a", scan_limit::depth}}}));
    std::string record = "o";
    put(record, std::vector<std::string>{"text/plain", "42"});
    std::string shown;
    append_frames(shown, frame_type::display, record);
    tunnel_data{1, "GET"}.append_to(shown);
    return {
        "frames",
        check_frames,
        {encode_messages(
             hello{
                 "", "boot", 7, {"7"}, {"/data"}, true, {"pids"}, {1000, 1000, {4}}, true, {"root:x:0:0", "root:x:0"}},
             started{}, finished{}, reset_done{"doubt"}),
         encode_messages(protocol::select{3}, skipped{stream::err, 9}, tunnel_event{}, usage{}), shown,
         encode_messages(setup{}, command{}), marks}};
}

target tree() {
    const auto end = tree_record("", 0);
    const auto folder = tree_record("a", S_IFDIR | 0755U) + tree_record("b", S_IFREG | 06755U, "text") + end;
    const auto link = tree_record("a", S_IFLNK | 0777U, "../outside");
    return {"tree",
            check_tree,
            {folder + end, link + folder + end, link + tree_record("a", S_IFREG | 0644U, "text") + end,
             folder + tree_record("a", 0) + end}};
}

} // namespace fuzz
