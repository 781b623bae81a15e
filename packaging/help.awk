# Parses the input from write-manual: for the program and for each command, a line "== COMMAND"
# followed by its unwrapped --help. It fills these variables for the awk script that runs after it:
#
#   commands, name[c], purpose[c]             c = 0 is the program, and has no name
#   usages[c], usage[c, u]
#   lines[c], line[c, l]                      the prose and the examples
#   options[c], and for each [c, o]: short, long, argument, help, takes, choices

# Returns the choices in a help text of the form "a, b or c", or
# "a: what it is. b (default): what it is".
function find_choices(text,    count, parts, found, i) {
    if (text ~ /^[a-z]+(, [a-z]+)* or [a-z]+$/) {
        gsub(/, | or /, " ", text)
        return text
    }
    count = split(text, parts, /\. /)
    for (i = 1; i <= count; i++)
        if (sub(/( \(default\))?: .*/, "", parts[i]) && parts[i] ~ /^[a-z]+$/)
            found = found (found ? " " : "") parts[i]
    return found ~ / / ? found : ""
}

function add_option(c, text,    o, word) {
    o = ++options[c]
    sub(/^ +/, "", text)
    if (text ~ /^-., /) {
        short[c, o] = substr(text, 1, 2)
        text = substr(text, 5)
    }
    word = text
    sub(/ .*/, "", word)
    sub(/^[^ ]+ */, "", text)
    if (match(word, /=/)) {
        argument[c, o] = substr(word, RSTART + 1)
        word = substr(word, 1, RSTART - 1)
    }
    long[c, o] = word
    describe_option(c, o, text)
}

function describe_option(c, o, text) {
    help[c, o] = text
    if (argument[c, o] == "")
        takes[c, o] = "nothing"
    else if ((choices[c, o] = find_choices(text)) != "")
        takes[c, o] = "choice"
    else if (argument[c, o] ~ /^(FILE|PATH|RUN)$/)
        takes[c, o] = "file"
    else if (argument[c, o] == "DIR")
        takes[c, o] = "directory"
    else
        takes[c, o] = argument[c, o] ~ /^PID/ ? "pid" : "text"
}

/^==/ {
    current = $2 == "" ? 0 : number[$2]
    next
}
sub(/^(Usage: |  or:  )/, "") {
    usage[current, ++usages[current]] = $0
    next
}
current == 0 && /^  [a-z][a-z-]* / && $1 != "stallplane" && !in_examples {
    name[number[$1] = ++commands] = $1
    sub(/^  [a-z-]+ +/, "")
    purpose[commands] = $0
    next
}
current == 0 && /^Examples?:$/ { in_examples = 1 }
/^(  -., |      )--[a-z]/ {
    add_option(current, $0)
    next
}
# The help of an option with a long name begins on the next line.
options[current] && help[current, options[current]] == "" && sub(/^ +/, "") {
    describe_option(current, options[current], $0)
    next
}
{ line[current, ++lines[current]] = $0 }
