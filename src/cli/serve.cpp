// cofferdam serve

#include "cli/stdio_session.hpp"
#include "serve/gated_scheduler.hpp"
#include "serve/server.hpp"

namespace cofferdam::cli {

int serve_rpc(const invocation& args) {
    auto gated = args;
    auto& admission = gated.runner_options.admission;
    const auto scheduler = std::make_shared<serve::gated_scheduler>(
        admission.scheduler ? admission.scheduler : schedulers::first_come_first_served());
    admission.scheduler = scheduler;
    application app{gated};

    auto config = session_configuration(app, args);

    stdio_session session{app, args, std::make_unique<rpc::transfer_splitter>(args.max_line, config.max_call_bytes)};
    // No run starts while the client leaves results unread, so that they cannot pile up.
    scheduler->hold_while([&session] { return session.backed_up(); });

    serve::session state{app.runner(), std::move(config)};
    serve::server server{state, serve::local_methods(), session.sink()};
    app.run(session.run(server));
}

} // namespace cofferdam::cli
