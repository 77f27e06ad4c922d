# Writes a C file that holds text files. Run with cmake -P.
#   OUTPUT    the file to write
#   FOLDER    with this, HEADER, TYPE and SYMBOL, a table of the names and texts of its .cinn files, and then an empty row
#   FILE      with this and SYMBOL, one string

function(string_literal path result)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  set(${result} "\"${escaped}\"" PARENT_SCOPE)
endfunction()

if(FOLDER)
  set(text "#include \"${HEADER}\"\n\nconst ${TYPE} ${SYMBOL}[] = {\n")
  file(GLOB paths ${FOLDER}/*.cinn)
  foreach(path ${paths})
    get_filename_component(name ${path} NAME_WE)
    string_literal(${path} literal)
    string(APPEND text "    {\"${name}\", ${literal}},\n")
  endforeach()
  string(APPEND text "    {0},\n};\nconst int ${SYMBOL}_count = sizeof ${SYMBOL} / sizeof *${SYMBOL} - 1;\n")
else()
  string_literal(${FILE} literal)
  set(text "const char ${SYMBOL}[] = ${literal};\n")
endif()
file(WRITE ${OUTPUT} "${text}")
