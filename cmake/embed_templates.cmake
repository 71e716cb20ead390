# cmake -DFILES=<list> -DOUTPUT=<file> -P embed_templates.cmake
# Writes the definition of all_templates(), which codegen/toolchain/templates.h declares.
cmake_minimum_required(VERSION 3.25)

set(entries "")
set(names "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  if(name IN_LIST names)
    message(FATAL_ERROR "Two template folders hold a file named ${name}")
  endif()
  list(APPEND names ${name})
  file(READ ${path} text)
  string(APPEND entries "    {\"graphc/${name}\", R\"template(${text})template\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"codegen/toolchain/templates.h\"

std::span<const graphc::Template> graphc::all_templates() {
  static constexpr Template kTemplates[] = {
${entries}  };
  return kTemplates;
}
")
