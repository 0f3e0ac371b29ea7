// cofferdam mcp

#include "cli/stdio_session.hpp"
#include "mcp/server.hpp"

namespace cofferdam::cli {
namespace {

tools::registry make_tools(application& app, const invocation& args) {
    tools::registry registry{app.loop()};
    tools::options config;
    config.budget = args.tool_budget;
    config.persistent_shell = args.persistent_shell;
    config.sandbox = args.sandbox;
    registry.add(tools::standard(app.runner(), request{app.defaults()}, config));
    return registry;
}

} // namespace

int serve_mcp(const invocation& args) {
    application app{args};
    stdio_session session{app, args};
    mcp::server server{make_tools(app, args), COFFERDAM_VERSION, session.sink()};
    app.prewarm(args.prewarm);
    app.run(session.run(server));
}

} // namespace cofferdam::cli
