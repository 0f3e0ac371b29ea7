// What the statically linked program must set up, since it may run on another distribution than the one that built it.

#include <cstdlib>
#include <initializer_list>

#include <nss.h>
#include <openssl/crypto.h>
#include <unistd.h>

namespace {

[[gnu::constructor]] void prepare_static_runtime() {
    // The system's name service modules and OpenSSL providers are shared libraries, made for its own C library.
    ::__nss_configure_lookup("hosts", "files dns");
    ::OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);

    // OpenSSL knows only where the distribution that built it keeps its root certificates.
    for (const char* roots : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                              "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (::access(roots, R_OK) == 0) {
            ::setenv("SSL_CERT_FILE", roots, 0);
        }
    }
}

} // namespace
