#pragma once

#include "engine/child_process.hpp"
#include "engine/engine.hpp"

#include <boost/asio/write.hpp>

namespace cofferdam {

/// A container whose stream is the stdin and stdout of a local process.
class piped_container : public container {
public:
    piped_container(const executor& strand, const program& command, std::string name)
        : process_(strand, command), name_(std::move(name)) {}

    [[nodiscard]] const std::string& name() const final { return name_; }

    void read(std::span<char> buffer, std::function<void(std::size_t)> done) override {
        process_.output().async_read_some(asio::buffer(buffer.data(), buffer.size()),
                                          [done = std::move(done)](error_code, std::size_t size) { done(size); });
    }

    void write(std::string_view bytes, std::function<void(bool)> done) final {
        asio::async_write(process_.input(), asio::buffer(bytes),
                          [done = std::move(done)](error_code error, std::size_t) { done(!error); });
    }

    void close_input() override {
        error_code ignored;
        process_.input().close(ignored);
    }

protected:
    child_process& process() { return process_; }

private:
    child_process process_;
    std::string name_;
};

} // namespace cofferdam
