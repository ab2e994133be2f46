#compdef trainfit
# Completion for trainfit, which lists the candidates itself.

_trainfit() {
    local -a lines described
    local line more result=1 program=${(Q)words[1]}
    lines=("${(@f)$(${program/#\~\//$HOME/} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
    more=$lines[-1]
    if [[ $more == :command* ]]; then
        shift $((${more#* } + 1)) words
        ((CURRENT -= ${more#* } + 1))
        _normal
        return
    fi

    for line in "${(@)lines[1,-2]}"; do
        described+=("${${${line%%$'\t'*}//:/\\:}}${${line#*$'\t'}:+:${line#*$'\t'}}")
    done
    (($#described)) && _describe trainfit described && result=0
    [[ $PREFIX == --*=* ]] && compset -P 1 '*='
    case $more in
    :files) _files && result=0 ;;
    :folders) _files -/ && result=0 ;;
    esac
    return result
}

# Loaded from fpath on the first Tab, or read from a start-up file.
if [[ $funcstack[1] == _trainfit ]]; then
    _trainfit "$@"
else
    compdef _trainfit trainfit
fi
