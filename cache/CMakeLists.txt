add_library(kiln_cache OBJECT file_lock.cpp files.cpp store.cpp)
target_link_libraries(kiln_cache PRIVATE kiln_internal)
