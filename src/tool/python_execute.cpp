#include "base/encoding.hpp"
#include "connection/outcome.hpp"
#include "tool/command_calls.hpp"
#include "tool/excerpt.hpp"
#include "tool/notes.hpp"

#include <algorithm>

namespace cofferdam::tools {
namespace {

constexpr const char* python_tool_name = "python_execute";

// An API refuses a whole conversation for one picture that is too large. These are within the limits of the usual ones.
constexpr std::size_t max_pictures = 8;
constexpr std::size_t max_picture_bytes = 3UL << 20U;
constexpr std::uint32_t max_picture_side = 8000;

/// A PNG file begins with its signature and then its header, which has the width and the height.
bool is_fit_png(std::string_view file) {
    constexpr std::string_view start{"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16};
    const auto is_fit_side = [&](std::size_t offset) {
        std::uint32_t side = 0;
        for (const char byte : file.substr(offset, 4)) {
            side = (side << 8U) | static_cast<unsigned char>(byte);
        }
        return side > 0 && side <= max_picture_side;
    };
    return file.size() > start.size() + 8 && file.starts_with(start) && is_fit_side(16) && is_fit_side(20);
}

/// Returns the bundle's picture, if it has one that a model can be sent. `has_picture` is set if it has any.
std::optional<picture> picture_in(const mime_bundle& bundle, bool& has_picture) {
    for (const std::string type : {"image/png", "image/jpeg"}) {
        const auto found = bundle.find(type);
        has_picture = has_picture || found != bundle.end();
        const auto file = found != bundle.end() ? from_base64(found->second).value_or("") : "";
        if (file.size() <= max_picture_bytes &&
            (type == "image/png" ? is_fit_png(file) : file.starts_with("\xff\xd8\xff"))) {
            return picture{type, to_base64(file)};
        }
    }
    return std::nullopt;
}

std::string text_in(const mime_bundle& bundle) {
    for (const char* type : {"text/markdown", "text/plain", "text/html"}) {
        if (const auto found = bundle.find(type); found != bundle.end()) {
            return found->second;
        }
    }
    return {};
}

answer answer_for_cell(const tool_backend& backend, result outcome, const request::settings& asked) {
    output shown;
    std::vector<picture> pictures;
    std::size_t left_out = 0;
    for (const auto& bundle : outcome.outputs) {
        shown.data += text_in(bundle) + '\n';
        bool has_picture = false;
        if (auto fit = picture_in(bundle, has_picture); fit && pictures.size() < max_pictures) {
            pictures.push_back(*std::move(fit));
        } else if (has_picture) {
            ++left_out;
        }
    }
    shown.total_bytes = shown.data.size();
    const auto traceback = outcome.exception ? outcome.exception->traceback : "";
    if (left_out > 0) {
        add_warning(outcome, warning_code::outputs_cut,
                    "Pictures left out: " + std::to_string(left_out) +
                        ". A call shows at most 8, each a PNG or JPEG of at most 3 MiB and 8000 pixels a side.");
    }

    // The streams get at least what they need of their half of the budget.
    const auto budget = backend.config.budget;
    const auto for_streams = std::min(budget / 2, outcome.out.data.size() + outcome.err.data.size() + 128);
    const auto [text, error] = excerpt(shown, {traceback, traceback.size()}, budget - for_streams);
    boost::json::object fields;
    if (!text.empty()) {
        fields["output"] = text;
    }
    if (outcome.exception) {
        fields["exception"] = error;
    }
    if (!pictures.empty()) {
        fields["pictures"] = pictures.size();
    }
    auto described =
        answer_for_run(backend, std::move(outcome), asked,
                       std::max(for_streams, budget - std::min(budget, text.size() + error.size())), fields);
    described.pictures = std::move(pictures);
    return described;
}

awaitable<answer> execute_cell(std::shared_ptr<tool_backend> backend, request req) {
    const auto asked = static_cast<const request::settings&>(req.values());
    auto done = co_await backend->perform(std::move(req), std::nullopt);
    co_return answer_for_cell(*backend, std::move(done.run), asked);
}

std::string python_description(const tool_backend& backend) {
    const auto text =
        "Runs Python code in a Linux sandbox, as a notebook runs a cell. Returns what it prints, the value "
        "of its last expression, what it passes to display(), its matplotlib figures as pictures, and any "
        "exception. Top-level await works, and there is no input. Long output is cut in the middle. " +
        describe_network(backend.template_request.network);
    return text + (backend.config.persistent_shell
                       ? "Variables, imports and files last from call to call, even after a timeout. Figures are "
                         "closed after each call. A shell's directory and variables do not apply."
                       : "Each call has a new interpreter, so no variable lasts. " +
                             describe_lasting_files(backend.template_request));
}

} // namespace

tool make_python_execute(const std::shared_ptr<tool_backend>& backend) {
    const timeout_range timeouts{*backend};
    auto implementation = [backend, timeouts](const boost::json::object& properties, context call) {
        const auto arguments = backend->read(properties, {"code", "timeout_ms"});
        const auto code = arguments.text("code");
        if (code.find_first_not_of(" \t\r\n") == std::string::npos) {
            throw std::invalid_argument{"The property 'code' is empty. Give Python code, such as '1 + 1'."};
        }
        // Each shell has an interpreter of the same name, and the calls of both run in order.
        auto req = backend->request_for(python_tool_name, std::move(call), arguments).with_python(code);
        req.interpreter(req.values().shell.empty() ? "main" : req.values().shell);
        return execute_cell(backend, std::move(req).timeout(timeouts.choose(arguments.number("timeout_ms"))));
    };
    auto schema = backend->input_schema({{"code", schema_property("string", "The Python code.")},
                                         {"timeout_ms", timeouts.schema("the code is interrupted")}},
                                        {"code"});
    tool made{python_tool_name, python_description(*backend), std::move(schema), std::move(implementation)};
    made.output_schema = run_answer_schema(
        {{"output", schema_property("string", "What was displayed, and the value of the last expression.")},
         {"exception", schema_property("string", "The traceback of the exception that has ended the code.")},
         {"pictures", schema_property("integer", "How many pictures come with this answer.")}});
    made.annotations = run_annotations(*backend, "Run Python");
    return made;
}

} // namespace cofferdam::tools
