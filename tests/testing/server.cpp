#include "testing/server.hpp"

#include <csignal>
#include <sstream>

namespace testing {

server::server(bool tls) {
    if (tls) {
        output_of("cd " + files.path() +
                  "; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate"
                  " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -days 1");
    }
    pid_ = std::stoi(output_of("timeout 300 python3 '" SOURCE_FOLDER "/tests/testing/server.py' " + files.path() +
                               (tls ? " tls" : "") + " </dev/null >/dev/null 2>&1 & echo $!; eventually test -s " +
                               files / "port"));
    port = files.read("port");
    address = "127.0.0.1:" + port;
    url = (tls ? "https://" : "http://") + address;
}

server::~server() {
    ::kill(pid_, SIGTERM);
}

int server::count(const std::string& line) const {
    std::istringstream log{files.read("log")};
    int found = 0;
    for (std::string logged; std::getline(log, logged);) {
        found += logged == line ? 1 : 0;
    }
    return found;
}

} // namespace testing
