#pragma once

#include "base/json.hpp"
#include "request/field_values.hpp"
#include "rpc/request_json.hpp"

#include <stdexcept>

namespace cofferdam::serve {

/// Reads the `params` of a request. Its functions reject a wrong or missing value with `std::invalid_argument`.
struct parameters {
    template <class Value>
    using reader = Value (*)(const boost::json::value&, std::string_view);

    [[nodiscard]] bool has(std::string_view name) const { return rpc::has_field(fields, name); }

    template <class Value>
    [[nodiscard]] Value required(std::string_view name, reader<Value> read) const {
        if (!has(name)) {
            throw std::invalid_argument{std::string{name} + " is missing"};
        }
        return read(member(fields, name), name);
    }

    template <class Value>
    [[nodiscard]] Value optional(std::string_view name, reader<Value> read,
                                 std::type_identity_t<Value> otherwise = {}) const {
        return has(name) ? read(member(fields, name), name) : std::move(otherwise);
    }

    /// Reads bytes that are given as the text `name`, as `name_base64` or as `name_part`.
    [[nodiscard]] std::string bytes(const std::string& name) const;
    /// Moves the parts that `stdin_part` and `files_part` name to the request, and adds `own_copies`.
    void add_parts_to(request& own) const;

    const boost::json::object& fields;
    rpc::field_names known;                           ///< The fields that the method itself has.
    std::span<std::optional<std::string>> parts = {}; ///< Those of the message. Each can be read once.
    /// Copies whose host paths the server has chosen, and which the client's bounds therefore do not apply to.
    const request::transfers* own_copies = nullptr;
};

/// Turns the bytes that `params` have as text or in base64 into further `parts`, where the `known` fields allow that.
/// What is wrong stays as it is.
void move_data_to_parts(boost::json::object& params, rpc::field_names known, std::vector<std::string>& parts);

} // namespace cofferdam::serve
