graphc_library(graphc_core LAYER core SOURCES *.cpp USES fmt::fmt Threads::Threads)
