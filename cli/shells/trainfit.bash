# Completion for trainfit, which lists the candidates itself.
# shellcheck shell=bash

_trainfit() {
    # Bash has split the words at = and :, and replaces only $2, the piece under the cursor.
    local words=() starts=() count=0 piece previous='' i line
    for ((i = 1; i <= COMP_CWORD; i++)); do
        piece=${COMP_WORDS[i]}
        [[ $i == "$COMP_CWORD" && $piece != [=:] ]] && piece=$2
        if [[ $count != 0 && ($piece == [=:] || $previous == [=:]) ]]; then
            words[count - 1]+=$piece
        else
            starts[count]=$i
            words[count++]=$piece
        fi
        previous=$piece
    done
    local settled=${words[count - 1]%"$2"} program=${1/#\~\//$HOME/} kind='' command_at=''

    COMPREPLY=()
    while IFS= read -r line; do
        case $line in
        :files) kind='file' ;;
        :folders) kind=directory ;;
        :command*) command_at=${starts[${line#* }]} ;;
        :*) ;;
        *)
            line=${line%%$'\t'*}
            COMPREPLY+=("${line#"$settled"}")
            ;;
        esac
    done < <("$program" --complete "${words[@]}" 2>/dev/null)

    if [[ $command_at ]] && declare -F _command_offset >/dev/null; then
        _command_offset "$command_at"
        return
    elif [[ $command_at == "$COMP_CWORD" ]]; then
        kind='command'
    elif [[ $command_at ]]; then
        kind='file'
    fi
    [[ $kind ]] || return 0
    compopt -o filenames 2>/dev/null
    while IFS= read -r line; do
        COMPREPLY+=("$line")
    done < <(compgen -A "$kind" -- "$2")
}

complete -F _trainfit trainfit
