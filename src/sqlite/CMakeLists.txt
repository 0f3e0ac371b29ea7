find_package(SQLite3 3.35 REQUIRED)

add_library(cofferdam_sqlite
    checkpoint.cpp connection.cpp connection_pool.cpp disk_reserve.cpp garbage.cpp range_lock.cpp schema.cpp sqlite_store.cpp)
add_library(cofferdam::sqlite ALIAS cofferdam_sqlite)
set_target_properties(cofferdam_sqlite PROPERTIES EXPORT_NAME sqlite)
cofferdam_library(cofferdam_sqlite)
target_include_directories(cofferdam_sqlite PRIVATE ..)
target_link_libraries(cofferdam_sqlite PUBLIC cofferdam::cofferdam PRIVATE SQLite::SQLite3)
cofferdam_unity_group(cofferdam_sqlite sqlite sqlite)
