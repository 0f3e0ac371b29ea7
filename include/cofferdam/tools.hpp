#pragma once

#include <cofferdam/runner.hpp>

#include <boost/json/value.hpp>

namespace cofferdam::tools {

/// What the application knows of a call. None of it is the model's to set.
struct context {
    context() = default; ///< Not an aggregate; see `request`.
    explicit context(std::string tenant_name) : tenant(std::move(tenant_name)) {}

    std::string tenant;
    std::string intent;
    std::string workflow_state;
    std::string approval_token;
};

struct answer {
    answer() = default;

    /// `text` is then the same, as JSON.
    static answer of(boost::json::object structured);
    static answer error(std::string text);

    std::string text; ///< For the model.
    bool is_error = false;
    std::optional<boost::json::object> structured;
    std::optional<result> run; ///< For the application: the whole result, if the tool made a request.
};

struct tool {
    /// It runs on a strand of its own, so it must not block. A cancelled call gives it a terminal cancellation.
    /// What it throws becomes an error for the model: the message of a `std::invalid_argument` as it is.
    using function = std::function<boost::asio::awaitable<answer>(boost::json::object arguments, context call)>;

    tool(std::string tool_name, std::string tool_description, boost::json::object schema, function implementation)
        : name(std::move(tool_name)), description(std::move(tool_description)), input_schema(std::move(schema)),
          call(std::move(implementation)) {}

    std::string name; ///< 1 to 64 letters, digits, `_` and `-`.
    std::string description;
    boost::json::object input_schema; ///< JSON Schema. The registry does not check arguments against it.
    function call;
};

struct options {
    options() = default; ///< Not an aggregate; see `request`.

    /// The most that an answer has of a file, or of stdout and stderr together. 512 or more.
    std::size_t budget = 16UL << 10U;

    /// Gives each tenant a sandbox, in which `bash_execute` has one persistent shell. A stored workspace is synced
    /// after each call that may have changed it. The call that finds its sandbox lost or closed is an error, and the
    /// next gets a new one.
    bool persistent_shell = false;
    sandbox_options sandbox;
};

/// `bash_execute`, `read_file`, `write_file` and `edit_file`. Each call is a request like `model`, with the fields of
/// its context that are not empty. `model`'s timeout is the default for `timeout_ms`. `through` must outlive the calls.
/// Throws `std::invalid_argument`.
std::vector<tool> standard(runner& through, request model = request::script({}), const options& chosen = {});

/// The first of those by itself.
tool bash_execute(runner& through, request model = request::script({}), const options& chosen = {});

enum class format { openai_chat, openai_responses, anthropic, mcp };

namespace detail {
struct tool_list;
void call_tool(const std::shared_ptr<tool_list>& state, std::string name, boost::json::value arguments, context call,
               cofferdam::detail::handler<answer> done);
} // namespace detail

/// The tools that a model may call. Copies share them.
///
/// Threads: any member function may be called from any thread, but `add` not together with another.
class registry {
    using signature = void(error_code, answer);

    template <class Token>
    auto initiate(std::string name, boost::json::value arguments, context call, Token& token) const {
        return boost::asio::async_initiate<Token, signature>(
            cofferdam::detail::initiation<detail::tool_list, detail::call_tool>{state_, get_executor()}, token,
            std::move(name), std::move(arguments), std::move(call));
    }

public:
    using executor_type = boost::asio::any_io_executor;

    explicit registry(executor_type io);

    [[nodiscard]] executor_type get_executor() const noexcept;

    /// Throws `std::invalid_argument` for a name that is taken or not valid, or a schema that is not of an object.
    void add(tool one);
    void add(std::vector<tool> several);
    [[nodiscard]] bool has(std::string_view name) const;

    /// What goes in the `tools` field of that API, in the order of adding.
    [[nodiscard]] boost::json::array definitions(format form) const;

    /// Calls a tool. An unknown name, bad arguments and a tool's failure are answers with `is_error`, for the model.
    ///
    /// Handler: `void(error_code, answer)`, once the tool has ended.
    /// Errors: `operation_aborted`.
    /// Cancellation: `terminal` and `partial`.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_call(std::string name, boost::json::object arguments, context call, Token&& token = {}) const {
        return initiate<Token>(std::move(name), std::move(arguments), std::move(call), token);
    }

    /// The same, with the arguments as JSON text.
    template <boost::asio::completion_token_for<signature> Token = boost::asio::deferred_t>
    auto async_call(std::string name, std::string_view arguments, context call, Token&& token = {}) const {
        return initiate<Token>(std::move(name), boost::json::string{arguments}, std::move(call), token);
    }

private:
    std::shared_ptr<detail::tool_list> state_;
};

} // namespace cofferdam::tools
