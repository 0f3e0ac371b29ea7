#pragma once

#include "sqlite/connection.hpp"

namespace cofferdam::sqlite {

/// Makes the tables in an empty database, and refuses any other that is not a store of this version.
void prepare_schema(connection& database);

} // namespace cofferdam::sqlite
