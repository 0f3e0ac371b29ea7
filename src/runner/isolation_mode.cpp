#include "runner/isolation_mode.hpp"

namespace cofferdam::detail {
namespace {

/// A container serves one run. It belongs to nobody until then, so one that was started ahead can serve any tenant.
class fresh_mode final : public isolation_mode {
public:
    void apply(pool_key& key, const request::settings& /*settings*/) const override { key.reusable = false; }
};

/// Readies a key for a container that is reset after each run.
void make_reusable(pool_key& key, const request::settings& settings) {
    if (settings.has_writable_root()) {
        throw failure{
            errc::invalid_request,
            "a writable root cannot be reset, so writable_root and as_built need fresh isolation or a sandbox"};
    }
    key.reusable = true;
}

/// A container is reset after each run, and serves any tenant. Each run brings its own workspace and tunnel.
class clean_mode final : public isolation_mode {
public:
    void apply(pool_key& key, const request::settings& settings) const override {
        make_reusable(key, settings);
        if (key.spec.user.uid == 0) {
            throw failure{errc::invalid_request,
                          "clean isolation cannot run a command as root; use fresh or a sandbox"};
        }
        if (settings.network.name) {
            throw failure{
                errc::invalid_request,
                "clean isolation cannot join a Docker network, where tenants would share one address; use the "
                "API bridge or the allow-list"};
        }
        key.spec.share_between_tenants();
    }
};

/// A container is reset after each run, and serves only runs with the same tenant and the same network access.
class reuse_mode final : public isolation_mode {
public:
    void apply(pool_key& key, const request::settings& settings) const override {
        const bool is_anonymous = settings.tenant.empty() && !key.spec.workspace;
        if (settings.has_writable_root() || (key.spec.user.uid != 0 && !is_anonymous)) {
            make_reusable(key, settings);
            key.tenant = settings.tenant;
            key.network = settings.network;
        } else if (key.spec.user.uid != 0 && can_be_clean(key, settings)) {
            // Requests that name neither a tenant nor a workspace may be of different people.
            clean_mode{}.apply(key, settings);
        }
        // Otherwise the container serves one run. Root, for one, can change more than a reset can verify.
    }

private:
    /// A user's name may turn out to be root's, and another runtime may not support a guest that changes its user.
    static bool can_be_clean(const pool_key& key, const request::settings& settings) {
        return settings.user.find_first_not_of("0123456789:") == std::string::npos && !settings.network.name &&
               key.spec.runtime.empty() && key.engine->capabilities().always_allows_root;
    }
};

} // namespace

const isolation_mode& mode_for(isolation value) {
    static const fresh_mode fresh;
    static const reuse_mode reuse;
    static const clean_mode clean;
    switch (value) {
    case isolation::fresh:
        return fresh;
    case isolation::reuse:
        return reuse;
    case isolation::clean:
        return clean;
    }
    throw failure{errc::invalid_request, "there is no such isolation mode"};
}

} // namespace cofferdam::detail
