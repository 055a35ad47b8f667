add_library(fx STATIC five.cu)
