graphc_library(graphc_passes LAYER passes SOURCES *.cpp pipeline.h USES graphc_ir)
set_target_properties(graphc_passes PROPERTIES LINKER_LANGUAGE CXX)
