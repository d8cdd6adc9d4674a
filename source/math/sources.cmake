list(APPEND sources math/float_runs.cpp)
