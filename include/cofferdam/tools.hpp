#pragma once

#include <cofferdam/runner.hpp>

#include <boost/json/value.hpp>

namespace cofferdam::tools {

/// Holds what the application knows about a tool call. The language model cannot set any of it.
struct context {
    /// Constructs an empty context. Declaring this keeps the type from being an aggregate; see `request`.
    context() = default;

    /// Constructs a context that has only a tenant.
    explicit context(std::string tenant_name) : tenant(std::move(tenant_name)) {}

    std::string tenant;         ///< The user or customer whom the call is for. See `request::tenant`.
    std::string intent;         ///< What the call is meant to do. See `request::intent`.
    std::string workflow_state; ///< The state of the application's workflow. See `request::workflow_state`.
    std::string approval_token; ///< A token that approves the call. See `request::approval_token`.

    /// Which of the tenant's stored workspaces the call is for, as one for each conversation. With
    /// `options::persistent_shell`, each has a sandbox of its own. See `request::workspace_name`.
    std::string workspace_name;
};

/// Holds a picture for a language model.
struct picture {
    std::string mime_type; ///< "image/png" or "image/jpeg".
    std::string base64;    ///< The file's bytes in base64.
};

/// Holds the outcome of a tool call.
struct answer {
    /// Constructs an empty answer that is not an error.
    answer() = default;

    /// Returns a successful answer that holds `structured`, and the same object serialized as JSON in `text`.
    static answer of(boost::json::object structured);

    /// Returns an answer that reports the error `text` to the language model.
    static answer error(std::string text);

    /// The text to send to the language model.
    std::string text;

    /// The pictures to send with the text. `content_of` puts both into the form that an API takes.
    std::vector<picture> pictures;

    /// Whether the call failed. Send this to the language model too.
    bool is_error = false;

    /// The answer as a JSON object, if the tool provides one.
    std::optional<boost::json::object> structured;

    /// The full result for the application's own use, if the tool ran a request.
    std::optional<result> run;
};

/// Defines a tool that a language model may call.
struct tool {
    /// The type of the coroutine that implements a tool.
    ///
    /// Errors: an exception becomes an error answer for the language model. The message of a `std::invalid_argument` is
    /// passed on unchanged.
    /// Cancellation: if the call is cancelled, the coroutine receives a terminal cancellation.
    /// Thread safety: each call runs on a strand of its own, and must not block.
    using function = std::function<boost::asio::awaitable<answer>(boost::json::object arguments, context call)>;

    /// Constructs a tool from its parts, which `registry::add` validates.
    tool(std::string tool_name, std::string tool_description, boost::json::object schema, function implementation)
        : name(std::move(tool_name)), description(std::move(tool_description)), input_schema(std::move(schema)),
          call(std::move(implementation)) {}

    /// The name by which the tool is called: 1 to 64 letters, digits, `_` and `-`.
    std::string name;

    /// The text that tells the language model what the tool does.
    std::string description;

    /// The JSON Schema of the arguments. The registry does not validate arguments against it.
    boost::json::object input_schema;

    /// The coroutine that handles each call.
    function call;

    /// The JSON Schema of `answer::structured`, or an empty object. Only `format::mcp` has a place for it.
    boost::json::object output_schema;

    /// MCP's hints about the tool, such as `readOnlyHint`, or an empty object.
    boost::json::object annotations;

    /// Whether `registry::definitions` offers the tool. It can be called either way.
    bool listed = true;
};

/// Configures the tools that `standard`, `bash_execute` and `python_execute` create.
struct options {
    /// Constructs the defaults. Declaring this keeps the type from being an aggregate; see `request`.
    options() = default;

    /// The most bytes that an answer includes of a file, or of stdout and stderr together, from 512 bytes to 1 GiB.
    std::size_t budget = 16UL << 10U;

    /// The longest timeout that a command or a cell gets. The default is 120 s, or the template request's timeout
    /// if that is longer.
    std::optional<std::chrono::milliseconds> max_timeout;

    /// The longest timeout that the tool's definition offers to the language model, if that is to be less, as for a
    /// client that gives up on long calls. It is never less than the template request's timeout.
    std::optional<std::chrono::milliseconds> offered_timeout;

    /// Whether each tenant gets a sandbox, in which `bash_execute` uses one persistent shell, and `python_execute` one
    /// interpreter.
    ///
    /// A stored workspace is then synced after each call that may have changed it. A call that finds its sandbox lost
    /// or closed fails, and the next call gets a new sandbox.
    bool persistent_shell = false;

    /// Whether all calls are for one user. Otherwise a call that has neither a tenant nor a workspace gets no
    /// persistent shell, since it would share that with every other such call.
    bool single_user = false;

    /// Whether `standard` also creates `python_execute`, if the runner has a container engine.
    bool python = false;

    /// The limits of the sandboxes that the tools open.
    sandbox_options sandbox;
};

/// Creates the standard tools: `bash_execute`, `read_file`, `write_file`, `edit_file`, and with `options::python` also
/// `python_execute`. They share their sandboxes.
///
/// `template_request` is a template request. Each call runs with its settings, overridden by the non-empty members of
/// the call's `context`. Its command is ignored, and its timeout is the default for the `timeout_ms` argument. If no
/// file can outlast a call, the tools that change files are not `listed`.
///
/// Lifetimes: the runner must outlive all calls of the tools.
/// Throws `std::invalid_argument` if `options::budget` is out of range, or if the template request's timeout is above
/// `options::max_timeout`.
std::vector<tool> standard(runner& command_runner, request template_request = {}, const options& config = {});

/// Creates only the `bash_execute` tool. The arguments, lifetimes and exceptions are the same as for `standard`.
tool bash_execute(runner& command_runner, request template_request = {}, const options& config = {});

/// Creates only the `python_execute` tool, which runs a cell of Python and answers with text and pictures. Its
/// variables last between calls only with `options::persistent_shell`. The rest is the same as for `standard`.
tool python_execute(runner& command_runner, request template_request = {}, const options& config = {});

/// Selects the API for which `registry::definitions` and `content_of` format their results.
enum class format {
    openai_chat,      ///< OpenAI's Chat Completions API.
    openai_responses, ///< OpenAI's Responses API.
    anthropic,        ///< Anthropic's Messages API.
    mcp,              ///< The Model Context Protocol.
};

/// Returns the text and the pictures of an answer as an array of content parts.
///
/// That is the `content` of a `tool_result` for Anthropic, the `output` of a `function_call_output` for OpenAI's
/// Responses API, and the `content` of a result for MCP. A Chat Completions message with the role "tool" takes only
/// text: give it the first part, and send any others in a "user" message after the turn's tool messages.
boost::json::array content_of(const answer& response, format api);

// The compiled implementation of the operations below. Not part of the public API.
namespace detail {
struct tool_list;
void call_tool(const std::shared_ptr<tool_list>& state, std::string name, boost::json::value arguments, context call,
               cofferdam::detail::handler<answer> done);
} // namespace detail

/// Holds the tools that a language model may call, and dispatches calls to them by name.
///
/// Lifetimes: copies of a registry share the same tools.
/// Thread safety: any member function may be called from any thread, but `add` must not run concurrently with any other
/// call.
class registry {
    using signature = void(error_code, answer);

    template <class Token>
    auto initiate(std::string name, boost::json::value arguments, context call, Token& token) const {
        return boost::asio::async_initiate<Token, signature>(
            cofferdam::detail::initiation<detail::tool_list, detail::call_tool>{state_, get_executor()}, token,
            std::move(name), std::move(arguments), std::move(call));
    }

public:
    /// The type of the executor associated with this object.
    using executor_type = boost::asio::any_io_executor;

    /// Constructs an empty registry whose tools will run on `io`.
    explicit registry(executor_type io);

    /// Returns the executor that was passed to the constructor.
    [[nodiscard]] executor_type get_executor() const noexcept;

    /// Adds a tool.
    ///
    /// Throws `std::invalid_argument` if the name is taken or not valid, if the schema's type is not "object", or if
    /// the tool has no function.
    void add(tool new_tool);

    /// Adds each tool in order. If one is rejected, this throws as the other overload does, and the earlier ones stay.
    void add(std::vector<tool> new_tools);

    /// Returns whether a tool called `name` has been added.
    [[nodiscard]] bool has(std::string_view name) const;

    /// Returns the value for the `tools` field of the given API, with the listed tools in the order in which they were
    /// added.
    [[nodiscard]] boost::json::array definitions(format api) const;

    /// Calls the tool called `name`.
    ///
    /// An unknown name, invalid arguments and a tool's failure do not set the error code. They produce an answer with
    /// `is_error`, which is meant for the language model.
    ///
    /// Handler signature: `void(error_code, answer)`. The handler is called once the tool has ended.
    /// Errors: `operation_aborted`.
    /// Cancellation: `terminal` and `partial` are supported.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_call(std::string name, boost::json::object arguments, context call, Token&& token = {}) const {
        return initiate<Token>(std::move(name), std::move(arguments), std::move(call), token);
    }

    /// Calls the tool called `name`, with the arguments as JSON text. Empty text stands for an empty object.
    ///
    /// The handler signature, errors and cancellation are the same as for the other overload.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_call(std::string name, std::string_view arguments, context call, Token&& token = {}) const {
        return initiate<Token>(std::move(name), boost::json::string{arguments}, std::move(call), token);
    }

private:
    std::shared_ptr<detail::tool_list> state_;
};

} // namespace cofferdam::tools
