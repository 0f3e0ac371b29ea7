// The approval ids that the released libraries have given. Their tokens stay valid only while these do.

#include "testing/shell.hpp"

#include <cofferdam/approvals.hpp>
#include <cofferdam/rules.hpp>
#include <cofferdam/runner.hpp>

#include <boost/asio/io_context.hpp>

using namespace cofferdam;
using namespace std::chrono_literals;

namespace {

request base() {
    return request::script("true");
}

/// Gives the approval id of a request, under the key of 64 times "a".
class id_source {
public:
    explicit id_source(const std::string& key_folder)
        : runner_(context_.get_executor(), policy::rules::parse(R"({"default": "require_approval", "rules": []})"),
                  with_key(key_folder)) {}

    std::string alone(request req) { return id_of(runner_.async_run(std::move(req))); }
    std::string streamed(request req) {
        return id_of(wait<running_command>(runner_.async_start(std::move(req))).async_wait());
    }
    std::string in_sandbox(request opened_with, request req) {
        return id_of(runner_.make_sandbox(std::move(opened_with)).async_run(std::move(req)));
    }
    std::string spawned(request opened_with, request req) {
        return id_of(
            wait<process>(runner_.make_sandbox(std::move(opened_with)).async_spawn(std::move(req))).async_wait());
    }
    std::string file_read(request opened_with) {
        return wait<file_report>(runner_.make_sandbox(std::move(opened_with)).async_read_file("a")).approval_id;
    }

private:
    static options with_key(const std::string& key_folder) {
        options config;
        config.policy.approvals = std::make_shared<policy::approvals>(key_folder);
        return config;
    }

    template <class Value, class Deferred>
    Value wait(Deferred operation) {
        std::optional<Value> received;
        std::move(operation)([&](error_code, Value value) { received = std::move(value); });
        context_.restart();
        context_.run();
        return std::move(received).value();
    }

    template <class Deferred>
    std::string id_of(Deferred operation) {
        const auto done = wait<result>(std::move(operation));
        return done.approval_id + done.error;
    }

    boost::asio::io_context context_;
    runner runner_;
};

struct released_key {
    testing::folder keys;
    std::string key_file = keys.write("key.v1", std::string(64, 'a') + '\n');
    id_source ids{keys.path()};
    request first_template = base()
                                 .tenant("a")
                                 .isolation(isolation::reuse)
                                 .priority(2)
                                 .queue_timeout(9s)
                                 .env("A", "b")
                                 .cwd("/tmp")
                                 .intent("i")
                                 .timeout(7s)
                                 .termination_grace(3s)
                                 .file_size(std::nullopt)
                                 .workspace("/usr/.", access::read_only);
};

} // namespace

TEST_CASE_FIXTURE(released_key, "a request with each setting keeps the id that 900a0611 and 6e05dcb2 gave it") {
    CHECK(ids.alone(base()) == "f3ac1aba6f36373821c79a30c305568d53e0c51d2125a681");
    CHECK(ids.alone(request::argv({"a", "b"})) == "1d93867fa1ab738a844666311bf76024d1da267feb1c0344");
    CHECK(ids.alone(base().input("x")) == "6f75dd9ac666a5a210388096a1b0e023693422c861918698");
    CHECK(ids.alone(base().env("A", "b")) == "222c69d793e6f60d48d2dcff985e17818a5f4a08c650ad01");
    CHECK(ids.alone(base().cwd("/tmp")) == "923f31d306f1eb52bd4ad2e713c0b1d6dc5508af002eab47");
    CHECK(ids.alone(base().workspace("/usr")) == "a0d9a44214c3d9cead5e6cefe92697aebdca13e39ff9d6d2");
    CHECK(ids.alone(base().workspace("/usr", access::read_only)) == "1036e2f4e8a3fe3b6afbec14384b593142f9899d5251aa58");
    CHECK(ids.alone(base().workspace_mount("/w")) == "753ac6d866e1129d271a699465e6862d504cf080a8c591c8");
    CHECK(ids.alone(base().image("other")) == "d3b3939179eaff54006add9e8297c2e0d04e9c63816d8bf0");
    CHECK(ids.alone(base().isolation(isolation::reuse)) == "18a20741c11492a5761f8e0d66bd278e98725fa815d1ca39");
    CHECK(ids.alone(base().tenant("a")) == "b5710e4c49f53b2daec7270f19ce094722c7b0c1ff6ee9b4");
    CHECK(ids.alone(base().tool("t")) == "cd2662ef411484b5ef7ec7cb176c6bc3edab24fef348652d");
    CHECK(ids.alone(base().intent("i")) == "8d677a0c041f64e3a520d10a9894fb534de6720f50899cf3");
    CHECK(ids.alone(base().workflow_state("w")) == "15a8a6b8c07c8b77576d4aa42b211cc852adf2830c19ed02");
    CHECK(ids.alone(base().priority(-3)) == "c43a34cfbf43a1ead43ead365a26e64658eb1836a265a89b");
    CHECK(ids.alone(base().timeout(7s)) == "df3217ed298011cc9803612f8cdb440db65c59688ec5f835");
    CHECK(ids.alone(base().termination_grace(3s)) == "75bdda4d64a9afaab46d109ebd5714e43a44236ba0face31");
    CHECK(ids.alone(base().queue_timeout(9s)) == "0e7071d993b1491dbf66ebe3306e6c8e7c0c9c46f25fe7f4");
    CHECK(ids.alone(base().memory(256UL << 20U)) == "6bc6a97525df10875b85d5b9de75ec17a844705995a3bf06");
    CHECK(ids.alone(base().memory(std::nullopt)) == "a4da48303d3977a5823794d7fed7ec8cc5866fe01b4d826c");
    CHECK(ids.alone(base().cpus(0.5)) == "9384529ddf1ff560f91c0fecea48209ddcfe42b53f9215c5");
    CHECK(ids.alone(base().pids(50)) == "f92b4bc68d0b090970f5955305408d29a34f03e9f9e0b920");
    CHECK(ids.alone(base().file_size(5UL << 20U)) == "67deb99265928177a0fe16b8da5bdbc9c270ef67484436d5");
    CHECK(ids.alone(base().file_size(std::nullopt)) == "552a972a840c5f9f12f8f792bda2cce21f02e2cb6fc304fd");
    CHECK(ids.alone(base().scratch_size(32UL << 20U)) == "434a347700184fc467690cae3088eed7151cdec8c0fe1c85");
    CHECK(ids.alone(base().scratch_executable(false)) == "a20bba4fc9ea2f0d08e4552fcb94d6086e4b9d710fdbcb22");
    CHECK(ids.alone(base().output_limit(2048)) == "9d7ad0a1cc74563cc2f817aff684cfea90357b9f9821dff4");
    CHECK(ids.alone(base().output_limit(2048, overflow::stop)) == "c4c035a5eb85406a5d5b6da46d4b0b6bb68b12a4e857a05f");
    CHECK(ids.alone(base().copy_in("/from", "to")) == "93c51396d0b4c2b896532911b323004b1aaada7d5f57d371");
    CHECK(ids.alone(base().file("a", "b")) == "139d7cd041497fc212dfbcad5570e2e11ded5d6c02390aba");
    CHECK(ids.alone(base().collect("a")) == "9e063abb718ed4498c6cb13f456b5ed96599ffbd0a9f5e67");
    CHECK(ids.alone(base().copy_out("from", "/to")) == "eaf75123f00ad9fb408cf4b0d9dab6fe10fcd904662624e6");
    CHECK(ids.alone(base().api_bridge("http://a.test").api_method("GET").api_path("/v1").api_header("Key", "k")) ==
          "f71ba1ee4fde1efce9c00bf70d12d456aaa2a16a5b4db5c9");
    CHECK(ids.alone(base().allow_host("a.test")) == "0270901278e6d97f3b1badd1bc7a919f2fb3f59cf11499b9");
    CHECK(ids.alone(base().network("n")) == "88a924ced62b409e2a62cdf74e46ee4a929b930d0f87c2d3");
    CHECK(ids.alone(base().token_audience("api")) == "7e4fd12d8b565951c4d6bacd2cc2d2b6f042b52aa512099a");
    CHECK(ids.alone(base().token_scope("read")) == "4444d0e0e5db6ce9a7038e32a8df94cd891e5c980f3a832b");
    CHECK(ids.streamed(base()) == "845c44542b63252c88f6965a8da70296f2cdc513bc9a42fe");
    CHECK(ids.in_sandbox(first_template, base()) == "9ff1f5c96023573577df0c5c3bd3f1f68bf29dffa65d7d36");
    CHECK(ids.in_sandbox(first_template, base().shell("main").env("C", "d").timeout(30s)) ==
          "87a8aceb7daaf4a20834542fe47b22e7b54a2d3f91b04002");
    CHECK(ids.spawned(first_template, base().terminal(24, 80)) == "70012bccde4018f48cb16db488e24b0e06ab143a6925bf28");
}

TEST_CASE_FIXTURE(released_key, "so does one with each setting that 6e05dcb2 added") {
    const auto second_template = base()
                                     .label("l")
                                     .user("root")
                                     .as_built()
                                     .preload("json")
                                     .cpu_time(2s)
                                     .deadline(1min)
                                     .mount("/usr/.", "/data")
                                     .merge_output();
    CHECK(ids.alone(request::python("1")) == "c65ad8cc54752ea9eda123bce67030ad5b7e61f2cab07453");
    CHECK(ids.alone(base().isolation(isolation::clean)) == "48b02efbcea40dba787dac320be1cdfb9c8e4a9ef55d573f");
    CHECK(ids.alone(base().user("root")) == "b0a54e76e99cd55e4492cd914ab17c801d56a02f33dae6bc");
    CHECK(ids.alone(base().writable_root()) == "9ec087366d7abd6471f109811fe3a673e8378d38cc59df87");
    CHECK(ids.alone(base().as_built()) == "d8fb099c3b86c13afc12764c54ecc105ca18286837d0560a");
    CHECK(ids.alone(base().preload("json")) == "967d44d823f8acec601f8d3034f60ef8d945af9b82917526");
    CHECK(ids.alone(base().cpu_time(2s)) == "ca17f0e32f7b9db0a5aa06db13714ce3ba4205460532bde0");
    CHECK(ids.alone(base().stack_size(16UL << 20U)) == "3fa0d41c659f2422090371f383bcc749e61083b263a4866b");
    CHECK(ids.alone(base().file("a", "b", std::filesystem::perms{0700})) ==
          "6ba9b85e30fe1e09a6ca40f261c6d59f237a4014a74632d9");
    CHECK(ids.alone(base().mount("/usr", "/data")) == "3074a368d4dd5f10648f745e0cd4effa836eeffdfb08f67c");
    CHECK(ids.alone(base().merge_output()) == "161d24b5c77e25201c707f646feeaae27f057cf85f4f1ba3");
    CHECK(ids.alone(base().deadline(1min).label("l")) == "f3ac1aba6f36373821c79a30c305568d53e0c51d2125a681");
    CHECK(ids.alone(base()
                        .user("root")
                        .writable_root()
                        .as_built()
                        .preload("json")
                        .cpu_time(2s)
                        .stack_size(16UL << 20U)
                        .file("a", "b", std::filesystem::perms{0700})
                        .mount("/usr", "/data")
                        .merge_output()) == "ed870f76ff107beadf28dd4aef6d54d99eb9af8438c9264f");
    CHECK(ids.in_sandbox(second_template, base().writable_root()) ==
          "42dc2391a60d543e77ca1e4931499cddf5f97cd012fecb43");
    CHECK(ids.spawned(second_template, base().timeout(5s)) == "fba090a757c0b3926e7e9d947a6220ef6b853c145e2c86f1");
    CHECK(ids.file_read(first_template) == "a77535120fcec93878dae6a05bfff2fe664afc427fe2c481");
    CHECK(ids.file_read(second_template) == "2ebea1cbed875c6f21d74c3c4e18fbf089127d5b008a17cb");
}
