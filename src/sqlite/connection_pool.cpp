#include "sqlite/connection_pool.hpp"

namespace cofferdam::sqlite {

pooled_connection::pooled_connection(connection_pool& pool, bool for_writing)
    : pool_(pool), database_(pool.take_or_open()) {
    if (for_writing) {
        writer_lock_ = std::unique_lock{pool.writer_mutex_};
        database_->run("BEGIN IMMEDIATE");
    }
}

pooled_connection::~pooled_connection() {
    if (database_->roll_back()) {
        const std::lock_guard lock{pool_.idle_mutex_};
        pool_.idle_.push_back(std::move(database_));
    }
}

std::unique_ptr<connection> connection_pool::take_or_open() {
    if (const std::lock_guard lock{idle_mutex_}; !idle_.empty()) {
        auto database = std::move(idle_.back());
        idle_.pop_back();
        return database;
    }
    return std::make_unique<connection>(path_, on_wait_);
}

} // namespace cofferdam::sqlite
