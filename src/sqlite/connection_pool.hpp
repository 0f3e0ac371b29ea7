#pragma once

#include "sqlite/connection.hpp"

#include <mutex>
#include <vector>

namespace cofferdam::sqlite {

class connection_pool;

/// A connection that returns to its pool when this object is destroyed. Any open transaction is then rolled back.
class pooled_connection {
public:
    /// With `for_writing`, waits for the other writers and begins a transaction.
    pooled_connection(connection_pool& pool, bool for_writing);
    pooled_connection(const pooled_connection&) = delete;
    pooled_connection& operator=(const pooled_connection&) = delete;
    ~pooled_connection();

    connection& operator*() const { return *database_; }
    connection* operator->() const { return database_.get(); }

private:
    connection_pool& pool_;
    std::unique_lock<std::mutex> writer_lock_;
    std::unique_ptr<connection> database_;
};

/// Provides a connection for each thread that is using the database. Readers never wait, and writers run one at a time.
class connection_pool {
public:
    connection_pool(std::string path, wait_listener on_wait) : path_(std::move(path)), on_wait_(std::move(on_wait)) {}

    pooled_connection for_reading() { return {*this, false}; }
    /// Returns a connection in a transaction, which is rolled back unless it is committed.
    pooled_connection for_writing() { return {*this, true}; }

private:
    friend class pooled_connection;
    std::unique_ptr<connection> take_or_open();

    std::string path_;
    wait_listener on_wait_;
    std::mutex idle_mutex_;
    std::vector<std::unique_ptr<connection>> idle_;
    std::mutex writer_mutex_; ///< Without it, SQLite would make this process's writers poll for each other.
};

} // namespace cofferdam::sqlite
