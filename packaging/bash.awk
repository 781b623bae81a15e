# After help.awk: prints the completion for bash.

function reply(c, o) {
    if (takes[c, o] == "choice")
        return "COMPREPLY=($(compgen -W '" choices[c, o] "' -- \"$cur\"))"
    if (takes[c, o] == "file" || takes[c, o] == "directory")
        return "_filedir" (takes[c, o] == "file" ? "" : " -d")
    return takes[c, o] == "pid" ? "_pids" : ":"
}

END {
    for (c = 1; c <= commands; c++)
        names = names name[c] " "
    print "# bash completion for stallplane, written from its --help."
    print "_stallplane() {"
    print "    local cur prev words cword split options i"
    print "    _init_completion -s || return"
    print "    if ((cword == 1)); then"
    print "        COMPREPLY=($(compgen -W '" names "--help --version' -- \"$cur\"))"
    print "        return"
    print "    fi"
    print "    for ((i = 2; i < COMP_CWORD; i++)); do"
    print "        if [[ ${words[1]} == record && ${COMP_WORDS[i]} == -- ]]; then"
    print "            _command_offset $((i + 1))"
    print "            return"
    print "        fi"
    print "    done"
    print "    case \"${words[1]} $prev\" in"
    for (c = 1; c <= commands; c++) {
        for (o = 1; o <= options[c]; o++) {
            listed[c] = listed[c] (o > 1 ? " " : "") long[c, o]
            if (takes[c, o] != "nothing")
                printf "    '%s %s'%s) %s; return ;;\n", name[c], long[c, o],
                    short[c, o] ? " | '" name[c] " " short[c, o] "'" : "", reply(c, o)
        }
    }
    print "    esac"
    print "    case ${words[1]} in"
    for (c = 1; c <= commands; c++)
        print "    " name[c] ") options='" listed[c] "' ;;"
    print "    esac"
    print "    if [[ $cur == -* ]]; then"
    print "        COMPREPLY=($(compgen -W \"$options\" -- \"$cur\"))"
    print "    else"
    print "        _filedir"
    print "    fi"
    print "}"
    print "complete -F _stallplane stallplane"
}
