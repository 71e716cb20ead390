graphc_library(graphc_passes LAYER passes SOURCES *.cpp */*.cpp USES graphc_ir)
