// cofferdam key

#include "base/text.hpp"
#include "cli/application.hpp"

#include <iostream>

namespace cofferdam::cli {

int add_key(const invocation& args) {
    auto record = args.new_key;
    record.tenant = args.settings().tenant;
    if (record.tenant.empty()) {
        throw std::invalid_argument{"--tenant must not be empty"};
    }
    record.bounds = service::bounds_of(args.settings());
    std::cout << service::create_key(args.key_file, std::move(record)) << '\n';
    return 0;
}

int list_keys(const invocation& args) {
    for (const auto& key : service::load_keys(args.key_file)) {
        if (args.json) {
            std::cout << service::format_key(key).insert(1, R"("id":")" + key.id() + "\",") << '\n';
        } else {
            std::cout << key.id() << '\t' << printable(key.created) << '\t' << printable(key.tenant)
                      << (key.is_operator ? "\toperator\n" : "\n");
        }
    }
    return 0;
}

int revoke_key(const invocation& args) {
    const auto hash = service::hash_of_key(args.operand);
    service::change_keys(args.key_file, [&](auto& keys) {
        if (std::erase_if(keys, [&](const auto& key) { return key.id() == args.operand || key.sha256 == hash; }) == 0) {
            throw std::invalid_argument{quote(args.key_file.native()) +
                                        " has no such key; 'cofferdam key list' shows their ids"};
        }
    });
    return 0;
}

} // namespace cofferdam::cli
