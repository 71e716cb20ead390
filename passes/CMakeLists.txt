graphc_library(graphc_passes LAYER passes SOURCES *.cpp */*.cpp USES graphc_ir)
graphc_compile_in_batches(graphc_passes)
