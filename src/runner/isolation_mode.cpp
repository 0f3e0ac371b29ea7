#include "runner/isolation_mode.hpp"

namespace cofferdam::detail {
namespace {

/// A container serves one run. It belongs to nobody until then, so one that was started ahead can serve any tenant.
class fresh_mode final : public isolation_mode {
public:
    void apply(pool_key& key, const request::settings& /*settings*/) const override { key.reusable = false; }
};

/// A container is reset after each run, and serves only runs with the same tenant and the same network access.
class reuse_mode final : public isolation_mode {
public:
    void apply(pool_key& key, const request::settings& settings) const override {
        if (settings.has_writable_root()) {
            throw failure{
                errc::invalid_request,
                "a writable root cannot be reset, so writable_root and as_built need fresh isolation or a sandbox"};
        }
        // Root can change more than a reset can verify, so its container serves one run.
        key.reusable = key.spec.user.uid != 0;
        if (!key.reusable) {
            return;
        }
        key.tenant = settings.tenant;
        key.network = settings.network;
    }
};

} // namespace

const isolation_mode& mode_for(isolation value) {
    static const fresh_mode fresh;
    static const reuse_mode reuse;
    switch (value) {
    case isolation::fresh:
        return fresh;
    case isolation::reuse:
        return reuse;
    }
    throw failure{errc::invalid_request, "there is no such isolation mode"};
}

} // namespace cofferdam::detail
