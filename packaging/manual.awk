# After help.awk: prints the manual page of `command`, or of the program if that is empty.

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    while (sub(/`/, "\\fB", text))
        sub(/`/, "\\fR", text)
    return (text ~ /^\./ ? "\\&" : "") text
}

# Indented lines keep their layout, and "Examples:" begins a section.
function print_lines(c, first, last,    l, is_literal, is_first) {
    is_first = 1
    for (l = first; l <= last; l++) {
        if (is_literal && line[c, l] !~ /^ /)
            print ".EE"
        if (line[c, l] ~ /^ /) {
            if (!is_literal)
                print (is_first ? "" : ".PP\n") ".EX"
            print roff(substr(line[c, l], 3))
        } else if (line[c, l] ~ /^Examples?:$/) {
            print ".SH EXAMPLES"
        } else if (line[c, l] != "") {
            print (is_first ? "" : ".PP\n") roff(line[c, l])
        }
        is_literal = line[c, l] ~ /^ /
        if (line[c, l] != "")
            is_first = line[c, l] ~ /^Examples?:$/
    }
    if (is_literal)
        print ".EE"
}

function print_option(c, o,    names) {
    names = (short[c, o] ? "\\fB" roff(short[c, o]) "\\fR, " : "") "\\fB" roff(long[c, o]) "\\fR"
    print ".TP\n" names (argument[c, o] ? "=\\fI" roff(argument[c, o]) "\\fR" : "")
    print roff(help[c, o])
}

END {
    c = command == "" ? 0 : number[command]
    page = "stallplane" (c ? "-" command : "")
    for (examples = 1; examples <= lines[c] && line[c, examples] !~ /^Examples?:$/; )
        examples++

    printf ".TH %s 1 %s \"%s\"\n.nh\n.ad l\n", toupper(page), date, version
    print ".SH NAME\n" roff(page " - " (c ? purpose[c] : "explain slow training steps"))
    print ".SH SYNOPSIS"
    for (u = 1; u <= usages[c]; u++)
        print (u > 1 ? ".br\n" : "") roff(usage[c, u])
    print ".SH DESCRIPTION"
    print_lines(c, 1, examples - 1)
    print ".SH " (c ? "OPTIONS" : "COMMANDS")
    for (o = 1; o <= options[c]; o++)
        print_option(c, o)
    for (other = 1; !c && other <= commands; other++)
        print ".TP\n.BR stallplane\\-" roff(name[other]) " (1)\n" roff(purpose[other])
    print_lines(c, examples, lines[c])
    print ".SH SEE ALSO"
    if (c)
        print ".BR stallplane (1)"
    else
        print "The full manual is README.md and docs/, under share/doc/stallplane or in the source."
}
