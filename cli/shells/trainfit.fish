# Completion for trainfit, which lists the candidates itself.

function __trainfit_complete
    set -l words (commandline -opc)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -e words[1]
    set -l partial (commandline -ct)
    set -l lines ($program --complete $words "$partial" 2>/dev/null)
    string match -v -- ':*' $lines
    switch "$lines[-1]"
        case :files :folders
            # The arguments of a command that fish does not know are files, also after --flag=.
            complete -C "__trainfit_files $partial"
        case ':command *'
            set -l first (math (string split ' ' -- $lines[-1])[2] + 1)
            set -l line
            test $first -le (count $words); and set line (string escape -- $words[$first..-1])
            set -a line "$partial"
            complete -C "$line"
    end
end

complete -c trainfit -e
complete -c trainfit -f -a '(__trainfit_complete)'
