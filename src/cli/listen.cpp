// cofferdam serve --listen

#include "base/background.hpp"
#include "base/text.hpp"
#include "cli/mcp.hpp"
#include "cli/stdio_session.hpp"
#include "posix/files.hpp"
#include "service/state.hpp"
#include "service/tenant_scheduler.hpp"

#include <iostream>

#include <unistd.h>

namespace cofferdam::cli {
namespace {

service::language_table load_languages(const std::optional<std::filesystem::path>& file) {
    try {
        return file ? service::parse_languages(read_rest(open_file(*file, O_RDONLY), file->native(), 1UL << 20U))
                    : service::parse_languages();
    } catch (const std::invalid_argument& thrown) {
        throw std::invalid_argument{"the languages in " + quote(file.value_or("").native()) + ": " + thrown.what()};
    }
}

service::configuration service_configuration(application& app, const invocation& args, std::string replica) {
    service::configuration config;
    config.session = session_configuration(app, args);
    config.key_file = args.key_file;
    config.languages = load_languages(args.languages_file);
    config.replica = std::move(replica);
    config.max_body = args.max_body;
    config.max_depth = args.max_depth;
    config.max_archive = args.runner_options.max_collect_bytes;
    config.mcp_instructions = instructions_for(args);
    config.make_tools = [&app, &args](const service::grant& key) {
        auto max_timeout = args.tool_timeout;
        if (key.record.bounds.contains("timeout_ms")) {
            max_timeout = std::min(max_timeout.value_or(std::chrono::milliseconds::max()), key.bounds.values().timeout);
        }
        return make_tools(app, args, key.defaults, max_timeout);
    };
    return config;
}

/// Returns a first key if there is no file yet. Only a terminal gets it, since any other output may be a log.
std::string make_first_key(const std::filesystem::path& file) {
    if (std::filesystem::exists(file) || ::isatty(STDERR_FILENO) == 0) {
        return {};
    }
    service::key_record record;
    record.tenant = "default";
    return service::create_key(file, std::move(record));
}

void show_how_to_connect(const std::string& url, const std::filesystem::path& key_file) {
    std::cout << url << '\n' << std::flush;
    const auto first_key = make_first_key(key_file);
    if (!std::filesystem::exists(key_file)) {
        print_message("warning: " + quote(key_file.native()) + " does not exist, so no key is accepted yet");
    }
    const auto get_key = first_key.empty()
                             ? "$(cofferdam key add --keys " + quote(key_file.native()) + " --tenant NAME)"
                             : first_key + "  # It is shown only now.";
    print_message("the service is listening. To use it:\n"
                  "  export COFFERDAM_KEY=" +
                  get_key +
                  "\n"
                  "  curl " +
                  url +
                  R"(/v1/run -H "Authorization: Bearer $COFFERDAM_KEY" -d '{"script": "echo hi"}')"
                  "\n"
                  "  python3 -c 'import cofferdam; print(cofferdam.connect(\"" +
                  url +
                  "\").run(\"echo hi\").stdout)'\n"
                  "  SandboxFusion's clients take " +
                  url + "/k/$COFFERDAM_KEY/run_code, and MCP's " + url + "/mcp");
}

awaitable<int> run_service(application& app, const invocation& args, service::listener& listener,
                           service::state& shared) {
    co_await shared.count_stored_trees();
    app.on_terminate([&listener] { listener.drain(); });
    app.on_interrupt([&listener] { listener.stop(); });
    app.prewarm(args.prewarm);
    show_how_to_connect(listener.url(), args.key_file);
    co_await listener.serve(shared);
    const auto remove_copies = [&] { shared.staging.remove(); };
    co_await offload(remove_copies);
    co_return 0;
}

} // namespace

int serve_network(const invocation& args) {
    auto own = args;
    auto& options = own.runner_options;
    service::tenant_table tenants;
    tenants.cores = args.cores.value_or(tenants.cores);
    admission::limits capacity;
    capacity.running = options.admission.max_running.value_or(default_running_limit());
    capacity.memory = options.admission.max_memory.value_or(default_memory_limit(local_memory()));
    const auto scheduler = std::make_shared<service::tenant_scheduler>(tenants, capacity);
    options.admission.scheduler = scheduler;
    options.observer = [&tenants](const run_event& event) { tenants.observe(event); };
    options.policy.guarded_files.push_back(args.key_file);
    if (!args.listener.private_key_file.empty()) {
        options.policy.guarded_files.emplace_back(args.listener.private_key_file);
    }
    application app{own};
    app.runner().async_probe([&](error_code error, const engine_info& info) {
        if (error == errc::engine_unavailable) {
            print_message("warning: " + info.error);
        } else if (info.memory_bytes != 0 && !options.admission.max_memory) {
            scheduler->set_max_memory(default_memory_limit(info.memory_bytes));
        }
    });

    service::listener listener{app.loop(), args.listener};
    service::state shared{app.runner(), tenants, service_configuration(app, args, listener.replica())};
    app.run(run_service(app, args, listener, shared));
}

} // namespace cofferdam::cli
