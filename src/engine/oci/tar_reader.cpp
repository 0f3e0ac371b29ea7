#include "engine/oci/tar_reader.hpp"

#include "base/digest.hpp"
#include "base/text.hpp"
#include "posix/files.hpp"
#include "protocol/messages.hpp"

#include <clocale>
#include <functional>

#include <archive.h>
#include <archive_entry.h>

namespace cofferdam::oci {
namespace {

constexpr std::size_t max_archive_files = 100'000;

/// In any other locale, libarchive would convert or normalise the bytes of a name.
class plain_locale {
public:
    plain_locale() = default;
    plain_locale(const plain_locale&) = delete;
    plain_locale& operator=(const plain_locale&) = delete;
    ~plain_locale() {
        ::uselocale(previous_);
        ::freelocale(plain_);
    }

private:
    locale_t plain_ = ::newlocale(LC_ALL_MASK, "C", nullptr);
    locale_t previous_ = ::uselocale(plain_);
};

/// One of libarchive's readers, on a source of bytes.
class archive_input {
public:
    enum class kind { tar, compressed };

    /// `skip` moves the source forward, and may be empty.
    archive_input(kind format, part_source source, std::function<void(std::uint64_t)> skip = {})
        : source_(std::move(source)), skip_(std::move(skip)) {
        auto* reader = reader_.get();
        if (format == kind::tar) {
            ::archive_read_support_format_tar(reader);
        } else {
            ::archive_read_support_format_raw(reader);
            ::archive_read_support_filter_bzip2(reader);
            ::archive_read_support_filter_gzip(reader);
            ::archive_read_support_filter_xz(reader);
            ::archive_read_support_filter_zstd(reader);
        }
        ::archive_read_support_format_empty(reader);
        check(::archive_read_open2(reader, this, nullptr, on_read, skip_ ? on_skip : nullptr, nullptr));
    }
    archive_input(const archive_input&) = delete;
    archive_input& operator=(const archive_input&) = delete;

    /// Returns null at the end.
    archive_entry* next_entry() {
        archive_entry* entry = nullptr;
        return check(::archive_read_next_header(reader_.get(), &entry)) ? entry : nullptr;
    }

    /// Returns the next bytes of the entry and puts their position in `offset`, or returns an empty view at its end.
    std::string_view next_block(la_int64_t& offset) {
        const void* bytes = nullptr;
        std::size_t size = 0;
        while (size == 0 && check(::archive_read_data_block(reader_.get(), &bytes, &size, &offset))) {
        }
        return {static_cast<const char*>(bytes), size};
    }

    [[nodiscard]] bool is_compressed() const { return ::archive_filter_count(reader_.get()) > 1; }
    [[nodiscard]] std::uint64_t position() const {
        return static_cast<std::uint64_t>(::archive_filter_bytes(reader_.get(), 0));
    }

private:
    static la_ssize_t on_read(archive* /*reader*/, void* self, const void** bytes) noexcept {
        auto& input = *static_cast<archive_input*>(self);
        try {
            const auto part = input.source_();
            *bytes = part.data();
            return std::ssize(part);
        } catch (...) {
            input.thrown_ = std::current_exception();
            return ARCHIVE_FATAL;
        }
    }

    static la_int64_t on_skip(archive* /*reader*/, void* self, la_int64_t count) noexcept {
        static_cast<archive_input*>(self)->skip_(static_cast<std::uint64_t>(count));
        return count;
    }

    /// Returns false at the end. A warning is about a name that is not ASCII, whose bytes are then kept.
    bool check(int status) const { // NOLINT(modernize-use-nodiscard): the constructor needs only the exception.
        if (thrown_) {
            std::rethrow_exception(thrown_);
        }
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN && status != ARCHIVE_EOF) {
            const char* cause = ::archive_error_string(reader_.get());
            throw std::runtime_error{"it is damaged, or is no tar file: " + one_line(cause != nullptr ? cause : "")};
        }
        return status != ARCHIVE_EOF;
    }

    plain_locale locale_;
    part_source source_;
    std::function<void(std::uint64_t)> skip_;
    std::exception_ptr thrown_;
    std::unique_ptr<archive, int (*)(archive*)> reader_{::archive_read_new(), ::archive_read_free};
};

void throw_if_stopped(const stop_flag& stop) {
    if (stop) {
        throw std::runtime_error{"it was stopped"};
    }
}

/// Reads `rest`, which shrinks meanwhile and must outlive the result.
part_source source_of(file_part& rest) {
    return [&rest, block = std::string(128UL << 10U, '\0')]() mutable {
        const auto wanted = std::min<std::uint64_t>(rest.size, block.size());
        const auto count = ::pread(rest.file->get(), block.data(), wanted, static_cast<off_t>(rest.offset));
        if (count < 0) {
            throw std::system_error{errno, std::generic_category(), "it cannot be read"};
        }
        rest.offset += static_cast<std::uint64_t>(count);
        rest.size -= static_cast<std::uint64_t>(count);
        return std::string_view{block.data(), static_cast<std::size_t>(count)};
    };
}

/// Returns a path of an archive without a leading slash or any name that is ".". It keeps each "..".
std::string tidy_path(const char* path) {
    std::string tidy;
    for (const auto& name : std::filesystem::path{path != nullptr ? path : ""}.relative_path()) {
        if (!name.empty() && name != ".") {
            tidy.append(tidy.empty() ? "" : "/").append(name.native());
        }
    }
    return tidy;
}

/// Returns a file with the plain bytes of the tar file at `path`.
file_part open_plain_tar(const std::string& path, const std::string& spare_path, const stop_flag& stop) {
    const auto given = std::make_shared<const descriptor>(open_file(path, O_RDONLY));
    archive_input input{archive_input::kind::compressed, parts_of(*given, path, UINT64_MAX)};
    const bool is_empty = input.next_entry() == nullptr;
    if (const auto size = input.is_compressed() ? -1 : ::lseek(given->get(), 0, SEEK_END); size >= 0) {
        return {given, 0, static_cast<std::uint64_t>(size)};
    }
    file_part copy{std::make_shared<const descriptor>(open_file(spare_path, O_RDWR | O_CREAT | O_EXCL))};
    ::unlink(spare_path.c_str());
    const auto space = std::filesystem::space(std::filesystem::path{spare_path}.parent_path());
    la_int64_t offset = 0;
    for (auto block = is_empty ? "" : input.next_block(offset); !block.empty(); block = input.next_block(offset)) {
        throw_if_stopped(stop);
        copy.size += block.size();
        if (copy.size + protocol::disk_reserve(space.capacity) > space.available) {
            throw std::runtime_error{"the store's disk has no room to uncompress it"};
        }
        write_whole(*copy.file, block, spare_path);
    }
    return copy;
}

filetree::node node_from(archive_entry* entry) {
    const char* hard_link = ::archive_entry_hardlink(entry);
    const char* target = ::archive_entry_symlink(entry);
    const auto id_of = [](la_int64_t id) { return id >= 0 && id < INT32_MAX ? static_cast<std::uint32_t>(id) : 65534; };
    filetree::node made{.path = tidy_path(::archive_entry_pathname(entry)),
                        .mode = ::archive_entry_mode(entry),
                        .uid = id_of(::archive_entry_uid(entry)),
                        .gid = id_of(::archive_entry_gid(entry)),
                        .size = static_cast<std::uint64_t>(::archive_entry_size(entry)),
                        .modified_seconds = static_cast<std::uint64_t>(::archive_entry_mtime(entry)),
                        .modified_nanoseconds = static_cast<std::uint32_t>(::archive_entry_mtime_nsec(entry)),
                        .is_hard_link = hard_link != nullptr,
                        .target = target != nullptr ? target : ""};
    if (made.is_hard_link) {
        made.mode = S_IFREG;
        made.target = tidy_path(hard_link);
    }
    const char* name = nullptr;
    const void* value = nullptr;
    std::size_t size = 0;
    for (::archive_entry_xattr_reset(entry); ::archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK;) {
        made.attributes.insert(made.attributes.end(), {name, std::string{static_cast<const char*>(value), size}});
    }
    return made;
}

} // namespace

std::string file_part::read() const {
    auto rest = *this;
    const auto source = source_of(rest);
    std::string bytes;
    for (auto part = source(); !part.empty(); part = source()) {
        bytes += part;
    }
    return bytes;
}

std::map<std::string, file_part> index_tar_file(const std::string& path, const std::string& spare_path,
                                                const stop_flag& stop) {
    const auto whole = open_plain_tar(path, spare_path, stop);
    auto rest = whole;
    archive_input input{archive_input::kind::tar, source_of(rest), [&rest](std::uint64_t count) {
                            rest.offset += std::min(count, rest.size);
                            rest.size -= std::min(count, rest.size);
                        }};
    std::map<std::string, file_part> files;
    std::map<std::string, std::string> links;
    while (auto* entry = input.next_entry()) {
        throw_if_stopped(stop);
        const auto found = node_from(entry);
        if (files.size() + links.size() >= max_archive_files || found.path.size() + found.target.size() > 1024) {
            throw std::runtime_error{"it has too many files, or too long a path, for an image's archive"};
        }
        if (found.has_content()) {
            files[found.path] = {whole.file, input.position(), found.size};
            if (found.size > whole.size - input.position()) {
                throw std::runtime_error{"it is cut off in " + quote(found.path)};
            }
        } else if (!found.target.empty()) {
            const auto from = found.is_hard_link ? "" : std::filesystem::path{found.path}.parent_path();
            links[found.path] = (from / found.target).lexically_normal();
        }
    }
    for (const auto& [link, target] : links) {
        if (const auto found = files.find(target); found != files.end()) {
            files[link] = found->second;
        }
    }
    return files;
}

std::string read_layer(const file_part& layer, filetree::node_sink& sink, const stop_flag& stop) {
    auto rest = layer;
    archive_input compressed{archive_input::kind::compressed, source_of(rest)};
    sha256 digest;
    bool has_ended = compressed.next_entry() == nullptr;
    const part_source plain_bytes = [&] {
        throw_if_stopped(stop);
        la_int64_t offset = 0;
        const auto block = has_ended ? "" : compressed.next_block(offset);
        has_ended = block.empty();
        digest.add(block);
        return block;
    };
    const auto require = [](bool written) {
        if (!written) {
            throw std::system_error{errno, std::generic_category()};
        }
    };
    archive_input input{archive_input::kind::tar, plain_bytes};
    while (auto* entry = input.next_entry()) {
        auto made = node_from(entry);
        const bool has_content = made.has_content();
        require(sink.add(std::move(made)));
        la_int64_t offset = 0;
        for (auto block = has_content ? input.next_block(offset) : ""; !block.empty();
             block = input.next_block(offset)) {
            require(sink.write(static_cast<std::uint64_t>(offset), block));
        }
    }
    // The digest covers the padding too.
    while (!plain_bytes().empty()) {
    }
    return to_hex(digest.finish());
}

} // namespace cofferdam::oci
