#pragma once

#include "pool/pool_key.hpp"

namespace cofferdam::detail {

/// Decides which runs may share a container. There is one object for each value of `isolation`.
class isolation_mode {
public:
    virtual ~isolation_mode() = default;

    /// Completes `key`, which so far has the engine and the container's spec. A mode may also change that spec.
    virtual void apply(pool_key& key, const request::settings& settings) const = 0;
};

/// Throws `errc::invalid_request` for a value that is no enumerator.
const isolation_mode& mode_for(isolation value);

} // namespace cofferdam::detail
