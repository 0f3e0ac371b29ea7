#pragma once

#include "testing/rig.hpp"

namespace testing {

/// An image that holds a static busybox. `changes` are options of `docker import`, and the script `prepare` may add
/// files.
class busybox_image {
public:
    explicit busybox_image(const std::string& changes = {}, const std::string& prepare = ":") {
        rebuild(changes, prepare);
    }
    busybox_image(const busybox_image&) = delete;
    busybox_image& operator=(const busybox_image&) = delete;
    ~busybox_image() { shell("withdraw_image " + name + "; docker rmi " + ids_); }

    /// Puts a new image under the same name.
    void rebuild(const std::string& changes, const std::string& prepare) {
        ids_ += ' ' + one_line(output_of("mkdir bin && cp /bin/busybox bin && ! ldd bin/busybox >&2 && " + prepare +
                                         " && tar -c * | docker import " + changes + " - " + name + " && offer_image " +
                                         name));
    }

    [[nodiscard]] request script(const std::string& text) const {
        return request::argv({"busybox", "sh", "-c", text}).image(name);
    }

    std::string name = "cofferdam-test:" + random_name();

private:
    std::string ids_;
};

} // namespace testing
