list(APPEND sources decoding/arguments.cpp)
