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

    /// Reads bytes that are given either as the text `name` or as `name_base64`.
    [[nodiscard]] std::string bytes(const std::string& name) const {
        const auto encoded = name + "_base64";
        if (has(name) && has(encoded)) {
            throw std::invalid_argument{"give " + name + " or " + encoded + ", not both"};
        }
        return required(has(encoded) ? encoded : name, read_bytes);
    }

    const boost::json::object& fields;
    rpc::field_names known; ///< The fields that the method itself has.
};

} // namespace cofferdam::serve
