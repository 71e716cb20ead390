graphc_library(graphc_passes LAYER passes SOURCES *.cpp USES graphc_ir)
