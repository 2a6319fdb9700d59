# Turns the shader files named as arguments into the C table of daemon/codegen/files.h.
BEGIN {
    print "#include <stddef.h>\n#include \"codegen/files.h\"\nconst struct shader_file shader_files[] = {"
}
FNR == 1 {
    name = FILENAME
    sub(/.*\//, "", name)
    printf "%s{\"%s\",\n", NR == 1 ? "" : "},\n", name
}
{
    gsub(/[\\"]/, "\\\\&")
    print "\"" $0 "\\n\""
}
END {
    print "},\n{NULL, NULL}};"
}
