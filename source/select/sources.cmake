list(APPEND sources select/paths.cpp)
