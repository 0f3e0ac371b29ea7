#include "cli/terminal_filter.hpp"

#include "base/text.hpp"

#include <boost/nowide/utf/utf.hpp>

#include <algorithm>
#include <utility>

namespace cofferdam::cli {

std::string terminal_filter::feed(std::string_view bytes) {
    using utf8 = boost::nowide::utf::utf_traits<char>;
    auto text = std::exchange(unfinished_, {}).append(bytes);
    for (std::size_t size = 1; !bytes.empty() && size <= std::min<std::size_t>(3, text.size()); ++size) {
        if (const char byte = text[text.size() - size]; !utf8::is_trail(byte)) {
            if (std::cmp_greater_equal(utf8::trail_length(byte), size)) {
                unfinished_ = text.substr(text.size() - size);
                text.resize(text.size() - size);
            }
            break;
        }
    }
    return printable(text, "\n\r\t");
}

} // namespace cofferdam::cli
