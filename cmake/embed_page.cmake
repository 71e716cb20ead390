# cmake -DPAGE=<page.html> -DOUTPUT=<file> -P embed_page.cmake
# Puts a page's style sheets and scripts inside it, and defines report_page() as the result.
cmake_minimum_required(VERSION 3.25)

cmake_path(GET PAGE PARENT_PATH folder)
file(READ ${PAGE} page)
while(page MATCHES "<link rel=\"stylesheet\" href=\"([a-z_.]+)\">")
  file(READ ${folder}/${CMAKE_MATCH_1} text)
  string(REPLACE "${CMAKE_MATCH_0}" "<style>\n${text}</style>" page "${page}")
endwhile()
while(page MATCHES "<script src=\"([a-z_.]+)\">")
  file(READ ${folder}/${CMAKE_MATCH_1} text)
  string(REPLACE "${CMAKE_MATCH_0}" "<script>\n${text}" page "${page}")
endwhile()

file(WRITE ${OUTPUT} "#include \"cli/report/page.h\"

std::string_view graphc::cli::report_page() {
  return R\"page(${page})page\";
}
")
