#pragma once

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace cofferdam {

/// The completion token that returns the error code in a tuple instead of throwing it.
inline constexpr auto with_error = boost::asio::as_tuple(boost::asio::use_awaitable);

} // namespace cofferdam
