// consumer IMAGE FOLDER: builds the image, and runs a command in it over a stored workspace.

#include <cofferdam/runner.hpp>
#include <cofferdam/sqlite_store.hpp>
#include <cofferdam/workspaces.hpp>

#include <boost/asio/io_context.hpp>

#include <iostream>

int main(int argc, char** argv) {
    if (argc != 3) {
        return 2;
    }
    const std::filesystem::path folder = argv[2];
    boost::asio::io_context context;
    cofferdam::runner runner{context.get_executor(), cofferdam::policy::allow_all()};
    const auto files = std::make_shared<cofferdam::workspaces>(
        context.get_executor(), cofferdam::open_sqlite_store(folder / "store"), folder / "folders");

    runner.async_build_image(argv[1], "", [&](cofferdam::error_code error, const cofferdam::image_report& built) {
        std::cerr << (error ? built.log + built.error + '\n' : "");
        runner.async_run(
            cofferdam::request::script("python3 -c 'print(6*7)'").image(argv[1]).tenant("a").stored_workspace(files),
            [](cofferdam::error_code, const cofferdam::result& outcome) {
                std::cout << outcome.out.data << outcome.error;
            });
    });
    context.run();
}
