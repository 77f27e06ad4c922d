# Writes a C file that holds text files. Run with cmake -P.
#   OUTPUT    the file to write
#   FOLDER    with this, a table of all its .cinn files for common/library.h
#   FILE      with this and SYMBOL, one string

function(string_literal path result)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(${result} "\"${escaped}\"" PARENT_SCOPE)
endfunction()

if(FOLDER)
  set(text "#include \"common/library.h\"\n\nconst library_kernel library_kernels[] = {\n")
  file(GLOB paths ${FOLDER}/*.cinn)
  foreach(path ${paths})
    get_filename_component(name ${path} NAME_WE)
    string_literal(${path} literal)
    string(APPEND text "    {\"${name}\", ${literal}},\n")
  endforeach()
  string(APPEND text "};\nconst int library_kernel_count = COUNT_OF(library_kernels);\n")
else()
  string_literal(${FILE} literal)
  set(text "const char ${SYMBOL}[] = ${literal};\n")
endif()
file(WRITE ${OUTPUT} "${text}")
