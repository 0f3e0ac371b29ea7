#include "sqlite/connection.hpp"

#include "base/text.hpp"

#include <chrono>
#include <thread>

#include <sqlite3.h>

namespace cofferdam::sqlite {
namespace {

/// How long to wait for another process's transaction, which may be storing a whole workspace.
constexpr std::chrono::seconds longest_busy_wait{120};
constexpr std::chrono::milliseconds busy_pause{4};

} // namespace

result_set::result_set(const connection& owner, sqlite3_stmt* statement)
    : owner_(owner), statement_(statement, ::sqlite3_reset) {}

bool result_set::next() {
    const int code = ::sqlite3_step(statement_.get());
    if (code != SQLITE_ROW && code != SQLITE_DONE) {
        owner_.check(code);
    }
    return code == SQLITE_ROW;
}

std::int64_t result_set::number(int column) const {
    return ::sqlite3_column_int64(statement_.get(), column);
}

std::string_view result_set::bytes(int column) const {
    const auto* data = static_cast<const char*>(::sqlite3_column_blob(statement_.get(), column));
    return {data, static_cast<std::size_t>(::sqlite3_column_bytes(statement_.get(), column))};
}

void result_set::bind(std::string_view value) {
    // A null pointer would bind NULL.
    owner_.check(::sqlite3_bind_blob64(statement_.get(), ++bound_parameters_, value.empty() ? "" : value.data(),
                                       value.size(), SQLITE_STATIC));
}

void result_set::bind(std::optional<std::int64_t> value) {
    ++bound_parameters_;
    owner_.check(value ? ::sqlite3_bind_int64(statement_.get(), bound_parameters_, *value)
                       : ::sqlite3_bind_null(statement_.get(), bound_parameters_));
}

std::optional<std::int64_t> result_set::optional_number(int column) const {
    return ::sqlite3_column_type(statement_.get(), column) == SQLITE_NULL ? std::nullopt
                                                                          : std::optional{number(column)};
}

connection::connection(std::string path, wait_listener on_wait)
    : path_(std::move(path)), on_wait_(std::move(on_wait)), database_(nullptr, ::sqlite3_close) {
    sqlite3* handle = nullptr;
    const int code = ::sqlite3_open_v2(path_.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
    database_.reset(handle);
    check(code);
    ::sqlite3_busy_handler(handle, wait_for_writer, this);
    execute("PRAGMA synchronous = FULL; PRAGMA trusted_schema = OFF; PRAGMA journal_size_limit = 16777216");
}

int connection::wait_for_writer(void* self, int tries) {
    const auto& waiting = *static_cast<const connection*>(self);
    if (waiting.on_wait_ && tries * busy_pause == std::chrono::seconds{1}) {
        waiting.on_wait_("waiting up to " + to_text(longest_busy_wait) + " for the store " + quote(waiting.path_) +
                         ", to which another process is writing");
    }
    std::this_thread::sleep_for(busy_pause);
    return static_cast<int>(tries * busy_pause < longest_busy_wait);
}

void connection::throw_error(std::string_view cause) const {
    throw std::runtime_error{"the store " + quote(path_) + ": " + std::string{cause}};
}

void connection::check(int code) const {
    // SQLite reports a full disk as an I/O error when that keeps it from making the -shm file.
    if (code == SQLITE_FULL || code == SQLITE_IOERR) {
        throw disk_full{"the store " + quote(path_) + ": " + ::sqlite3_errmsg(database_.get())};
    }
    if (code != SQLITE_OK) {
        throw_error(::sqlite3_errmsg(database_.get()));
    }
}

void connection::execute(const std::string& script) {
    check(::sqlite3_exec(database_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

bool connection::try_execute(const std::string& script) {
    const int code = ::sqlite3_exec(database_.get(), script.c_str(), nullptr, nullptr, nullptr);
    check(code == SQLITE_BUSY ? SQLITE_OK : code);
    return code == SQLITE_OK;
}

bool connection::roll_back() noexcept {
    if (::sqlite3_get_autocommit(database_.get()) == 0) {
        ::sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    }
    return ::sqlite3_get_autocommit(database_.get()) != 0;
}

sqlite3_stmt* connection::prepare(const char* sql) {
    auto cached = statements_.find(sql);
    if (cached == statements_.end()) {
        sqlite3_stmt* statement = nullptr;
        check(::sqlite3_prepare_v3(database_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
        cached = statements_.try_emplace(sql, statement, ::sqlite3_finalize).first;
    }
    return cached->second.get();
}

} // namespace cofferdam::sqlite
