#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace cofferdam::sqlite {

class connection;

/// Takes a line that says what a connection is waiting for.
using wait_listener = std::function<void(std::string_view)>;

/// Thrown for a failure that a full disk can cause.
class disk_full : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// One execution of a prepared statement, which yields its rows one at a time.
class result_set {
public:
    result_set(const connection& owner, sqlite3_stmt* statement);

    /// Advances to the next row. Returns false after the last one.
    bool next();
    [[nodiscard]] std::int64_t number(int column) const;
    /// Returns nothing for NULL.
    [[nodiscard]] std::optional<std::int64_t> optional_number(int column) const;
    /// The view is valid until `next` is called.
    [[nodiscard]] std::string_view bytes(int column) const;

private:
    friend class connection;
    /// Binds the next parameter as a blob, without copying it.
    void bind(std::string_view value);
    void bind(std::optional<std::int64_t> value);

    const connection& owner_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_; ///< Its deleter only resets it.
    int bound_parameters_ = 0;
};

/// A connection to a SQLite database, for one thread at a time. Its functions throw `std::runtime_error`.
class connection {
public:
    explicit connection(std::string path, wait_listener on_wait = {});
    connection(const connection&) = delete;
    connection& operator=(const connection&) = delete;

    /// Starts a query. `sql` must be a literal, since the statement is cached by its address. The values must outlive
    /// the result.
    template <class... Values>
    result_set query(const char* sql, const Values&... values) {
        result_set rows{*this, prepare(sql)};
        (rows.bind(values), ...);
        return rows;
    }

    /// Runs one statement to its end, and ignores its rows.
    template <class... Values>
    void run(const char* sql, const Values&... values) {
        for (auto rows = query(sql, values...); rows.next();) {
        }
    }

    /// Returns the first column of the first row, or 0 if there is no row.
    template <class... Values>
    std::int64_t query_number(const char* sql, const Values&... values) {
        auto rows = query(sql, values...);
        return rows.next() ? rows.number(0) : 0;
    }

    /// Runs a script of several statements.
    void execute(const std::string& script);
    /// The same, but returns false if another connection has the database locked.
    bool try_execute(const std::string& script);
    /// Rolls back any open transaction. Returns false if it is still open.
    bool roll_back() noexcept;

    /// Throws unless `code` is SQLITE_OK.
    void check(int code) const;
    /// Throws an error that names the store and the cause.
    [[noreturn]] void throw_error(std::string_view cause) const;

private:
    sqlite3_stmt* prepare(const char* sql);
    /// SQLite's busy handler. Returns nonzero to have it try again.
    static int wait_for_writer(void* self, int tries);

    std::string path_;
    wait_listener on_wait_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
    std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

} // namespace cofferdam::sqlite
