# After help.awk: prints the completion for zsh.

# For use in single quotes, in a specification of _arguments.
function escaped(text) {
    gsub(/\\|:|\[|\]/, "\\\\&", text)
    gsub(/'/, "'\"'\"'", text)
    return text
}

function action(c, o) {
    if (takes[c, o] == "choice")
        return "(" choices[c, o] ")"
    if (takes[c, o] == "file" || takes[c, o] == "directory")
        return "_files" (takes[c, o] == "file" ? "" : " -/")
    return takes[c, o] == "pid" ? "_sequence _pids" : " "
}

function print_option(c, o, flag, joiner) {
    if (takes[c, o] == "nothing")
        printf "        '%s[%s]' \\\n", flag, escaped(help[c, o])
    else
        printf "        '%s%s[%s]:%s:%s' \\\n", flag, joiner, escaped(help[c, o]),
            escaped(argument[c, o]), action(c, o)
}

END {
    print "#compdef stallplane"
    print "# Written from its --help."
    print "if ((CURRENT == 2)); then"
    print "    local -a subcommands=("
    for (c = 1; c <= commands; c++)
        print "        '" name[c] ":" escaped(purpose[c]) "'"
    print "    )"
    print "    _describe command subcommands"
    print "    return"
    print "fi"
    print "shift words && ((CURRENT--))"
    print "case $words[1] in"
    for (c = 1; c <= commands; c++) {
        print name[c] ")\n    _arguments -s -S \\"
        for (o = 1; o <= options[c]; o++) {
            print_option(c, o, long[c, o], "=")
            if (short[c, o] && short[c, o] != "-?")
                print_option(c, o, short[c, o], "+")
        }
        print "        '" (name[c] == "record" ? "*:::command:_normal" : "*:file:_files") "' ;;"
    }
    print "esac"
}
