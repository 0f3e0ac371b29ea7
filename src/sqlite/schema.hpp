#pragma once

#include "sqlite/connection.hpp"

namespace cofferdam::sqlite {

/// Creates the tables in an empty database. Throws for any other database that is not a store of this version.
void prepare_schema(connection& database);

} // namespace cofferdam::sqlite
