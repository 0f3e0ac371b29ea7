#include "base/json.hpp"
#include "testing/toolbox.hpp"

#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <boost/json/serialize.hpp>

using namespace testing;

namespace {

/// Defines `Picture(side)`, which is displayed as the start of a PNG file.
constexpr const char* define_picture = R"(class Picture:
    def __init__(self, side): self.side = side
    def __repr__(self): return 'Picture'
    def _repr_png_(self): return b'\x89PNG\r\n\x1a\n\0\0\0\rIHDR' + self.side.to_bytes(4, 'big') * 2 + b'.'
)";

/// The store's folder is a base, so that it outlives the shutdown, which saves the workspaces.
struct store_folder {
    folder base;
};

struct python_tool_rig : store_folder, rig {
    python_tool_rig() {
        tools::options config;
        config.python = config.persistent_shell = true;
        config.budget = 1024;
        registry.add(tools::standard(runner, request{}.stored_workspace(files), config));
    }

    tools::answer run_cell(const std::string& code, const std::string& conversation = {}) {
        tools::context call{"acme"};
        call.workspace_name = conversation;
        return call_tool(*this, registry, "python_execute", boost::json::serialize(boost::json::object{{"code", code}}),
                         call);
    }

    std::shared_ptr<workspaces> files =
        std::make_shared<workspaces>(context.get_executor(), open_sqlite_store(base / "store"), base / "folders");
    tools::registry registry{context.get_executor()};
};

} // namespace

TEST_CASE_FIXTURE(python_tool_rig, "an answer's picture is in the form of each API") {
    const auto answer = run_cell(define_picture + std::string{"Picture(1)"});
    CHECK(answer.text == R"({"stdout":"","stderr":"","output":"Picture","pictures":1,"exitCode":0,"shellId":"main"})");
    const std::string data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABLg==";
    const auto url = "\"data:image/png;base64," + data + '"';
    using enum tools::format;
    for (const auto& [api, text_type, part] :
         std::initializer_list<std::tuple<tools::format, std::string, std::string>>{
             {mcp, "text", R"({"type":"image","mimeType":"image/png","data":")" + data + "\"}"},
             {anthropic, "text",
              R"({"type":"image","source":{"type":"base64","media_type":"image/png","data":")" + data + "\"}}"},
             {openai_responses, "input_text", R"({"type":"input_image","detail":"auto","image_url":)" + url + '}'},
             {openai_chat, "text", R"({"type":"image_url","image_url":{"url":)" + url + "}}"}}) {
        const auto content = tools::content_of(answer, api);
        REQUIRE(content.size() == 2);
        CHECK((content[0] == boost::json::object{{"type", text_type}, {"text", answer.text}}));
        CHECK((content[1] == parse_json(part)));
        CHECK_HAS(boost::json::serialize(registry.definitions(api)), "python_execute");
    }
}

TEST_CASE_FIXTURE(python_tool_rig, "a model gets no picture that an API would refuse, and text within the budget") {
    const auto many = run_cell(define_picture + std::string{R"(display({'image/png': 'bm8='}, raw=True)
display(Picture(8001), *[Picture(1)] * 9))"});
    CHECK(many.pictures.size() == 8);
    CHECK_HAS(many.text, "Pictures left out: 3.");

    const auto flood = run_cell("print('p' * 9999); display('d' * 9999); raise ValueError('e' * 9999)");
    CHECK_FALSE(flood.is_error);
    CHECK(flood.text.size() < 1200);
    for (const char* part : {"pppp", "dddd", "eeee", "Traceback"}) {
        CHECK_HAS(flood.text, part);
    }
    CHECK_HAS(run_cell(" ").text, "'code' is empty");
}

TEST_CASE_FIXTURE(python_tool_rig, "each of a tenant's conversations has its own interpreter and stored files") {
    for (const std::string name : {"one", "two"}) {
        CHECK_FALSE(run_cell("x = '" + name + "'; open(x, 'w').close()", name).is_error);
    }
    CHECK_HAS(run_cell("import os; x, os.listdir()", "one").text, "('one', ['one'])");
    CHECK(get<workspace_report>(files->async_list({"acme", "two"}, "")).files.contains("two"));
}
