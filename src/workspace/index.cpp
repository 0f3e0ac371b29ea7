#include "workspace/index.hpp"

#include "base/text.hpp"
#include "posix/files.hpp"
#include "protocol/codec.hpp"

#include <boost/crc.hpp>

#include <fcntl.h>

namespace cofferdam::workspace {
namespace {

using protocol::take;

constexpr std::string_view magic = "cofferdam index 1\n";
constexpr std::string_view magic_stem = "cofferdam index ";
constexpr std::uint8_t erased = 0xff;

std::uint32_t checksum(std::string_view bytes) {
    boost::crc_32_type sum;
    sum.process_bytes(bytes.data(), bytes.size());
    return sum.checksum();
}

template <class Record>
auto fields_of(Record& one) {
    return std::tie(one.entry.size, one.entry.content, one.seen.inode, one.seen.size, one.seen.modified,
                    one.seen.changed);
}

void put_record(std::string& batch, const std::string& path, const record* one) {
    protocol::put(batch, path);
    protocol::put(batch, one != nullptr ? static_cast<std::uint8_t>(one->entry.type) : erased);
    if (one != nullptr) {
        protocol::put_all(batch, fields_of(*one));
    }
}

stamp stamp_of(const descriptor& file) {
    struct stat status{};
    return ::fstat(file.get(), &status) == 0 ? stamp::of(status) : stamp{};
}

} // namespace

void index::clear() {
    *this = index{path_};
}

void index::put(const std::string& path, record value) {
    records_.insert_or_assign(path, std::move(value));
    unsaved_.push_back(path);
}

void index::erase(const std::string& path) {
    unsaved_.push_back(path);
    records_.erase(path);
}

bool index::apply(std::string_view batch) {
    if (!protocol::take_all(batch, head.fields())) {
        return false;
    }
    for (++logged_; !batch.empty(); ++logged_) {
        std::string path;
        std::uint8_t kind = 0;
        record one;
        if (!take(batch, path) || !take(batch, kind) ||
            (kind != erased && !protocol::take_all(batch, fields_of(one)))) {
            return false;
        }
        if (kind == erased) {
            records_.erase(path);
        } else {
            one.entry.type = static_cast<store::kind>(kind);
            records_.insert_or_assign(std::move(path), std::move(one));
        }
    }
    return true;
}

void index::refresh() {
    const descriptor file{::open(path_.c_str(), O_RDONLY | O_CLOEXEC)};
    if (!file && errno != ENOENT) {
        throw_errno("open", path_);
    }
    const auto found = stamp_of(file);
    if (file && found == file_) {
        return;
    }
    clear();
    const auto whole = file ? read_rest(file, path_) : "";
    if (!whole.starts_with(magic)) {
        if (whole.starts_with(magic_stem) && whole.find('\n') != std::string::npos) {
            throw std::runtime_error{quote(path_) + " has a later format than this release knows"};
        }
        return;
    }
    for (auto rest = std::string_view{whole}.substr(magic.size()); !rest.empty();) {
        std::string batch;
        std::uint32_t sum = 0;
        if (!take(rest, batch) || !take(rest, sum) || sum != checksum(batch)) {
            return;
        }
        if (!apply(batch)) {
            clear();
            return;
        }
    }
    file_ = found;
}

void index::save() {
    const bool anew = file_ == stamp{} || logged_ + unsaved_.size() > (2 * records_.size()) + 1000;
    std::string batch;
    protocol::put_all(batch, head.fields());
    if (anew) {
        for (const auto& [path, one] : records_) {
            put_record(batch, path, &one);
        }
    } else {
        for (const auto& path : unsaved_) {
            const auto found = records_.find(path);
            put_record(batch, path, found != records_.end() ? &found->second : nullptr);
        }
    }
    std::string bytes{anew ? magic : ""};
    protocol::put(bytes, batch);
    protocol::put(bytes, checksum(batch));

    file_ = {};
    const auto written = anew ? path_ + ".new" : path_;
    const auto file = open_file(written, O_WRONLY | (anew ? O_CREAT | O_TRUNC : O_APPEND));
    write_whole(file, bytes, written);
    if (anew && ::rename(written.c_str(), path_.c_str()) != 0) {
        throw_errno("replace", path_);
    }
    file_ = stamp_of(file);
    logged_ = 1 + (anew ? records_.size() : logged_ + unsaved_.size());
    unsaved_ = {};
}

} // namespace cofferdam::workspace
