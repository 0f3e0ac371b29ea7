#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace cofferdam::sqlite {

class connection;

/// One execution of a statement.
class query {
public:
    query(const connection& owner, sqlite3_stmt* statement);

    /// False after the last row.
    bool next();
    [[nodiscard]] std::int64_t number(int column) const;
    /// Valid until `next`.
    [[nodiscard]] std::string_view bytes(int column) const;

private:
    friend class connection;
    /// As a blob, and without a copy.
    void bind(std::string_view value);
    void bind(std::int64_t value);

    const connection& owner_;
    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_; ///< Reset at the end.
    int bound_ = 0;
};

/// For one thread at a time. Functions throw `std::runtime_error`.
class connection {
public:
    explicit connection(std::string path);

    /// `sql` is a literal, by whose address the statement is cached. The values must outlive the query.
    template <class... Values>
    query ask(const char* sql, const Values&... values) {
        query asked{*this, prepare(sql)};
        (asked.bind(values), ...);
        return asked;
    }

    template <class... Values>
    void run(const char* sql, const Values&... values) {
        for (auto asked = ask(sql, values...); asked.next();) {
        }
    }

    /// Of the first row, or 0 if there is none.
    template <class... Values>
    std::int64_t number(const char* sql, const Values&... values) {
        auto asked = ask(sql, values...);
        return asked.next() ? asked.number(0) : 0;
    }

    /// Several statements.
    void execute(const std::string& script);
    /// Gives false if another connection is in the way.
    bool try_execute(const std::string& script);
    /// Undoes an open transaction. False if there still is one.
    bool roll_back() noexcept;

    void check(int code) const;
    [[noreturn]] void refuse(std::string_view cause) const;

private:
    sqlite3_stmt* prepare(const char* sql);

    std::string path_;
    std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
    std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

} // namespace cofferdam::sqlite
