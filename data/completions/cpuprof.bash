# Completion of cpuprof and cpuprofd for bash. The candidates come from the programs' own tables of options.

_cpuprof_files() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$1")
}

# Bash splits --sort=comm into three words. Fills the caller's `words` as if it had been --sort comm.
_cpuprof_words() {
    local i
    for ((i = 1; i <= COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} != = || ${COMP_WORDS[i - 1]} != --* ]]; then
            words+=("${COMP_WORDS[i]}")
        elif ((i == COMP_CWORD)); then
            words+=("")
        fi
    done
}

_cpuprof() {
    local words=() lines
    _cpuprof_words
    local partial=${words[-1]}

    mapfile -t lines < <("${COMP_WORDS[0]/#\~/$HOME}" complete "${words[@]}" 2>/dev/null)
    case ${lines[0]-} in
    :files) _cpuprof_files "$partial" ;;
    :users) mapfile -t COMPREPLY < <(compgen -u -- "$partial") ;;
    :hosts) mapfile -t COMPREPLY < <(compgen -A hostname -- "$partial") ;;
    :pids) mapfile -t COMPREPLY < <(cd /proc && compgen -d -X '*[!0-9]*' -- "$partial") ;;
    :units)
        mapfile -t COMPREPLY < <(systemctl list-units --plain --no-legend -t service,scope -- "$partial*" 2>/dev/null |
            cut -d ' ' -f 1)
        ;;
    ':command 1') mapfile -t COMPREPLY < <(compgen -c -- "$partial") ;;
    :command*)
        if declare -F _command_offset >/dev/null; then
            _command_offset $((COMP_CWORD + 1 - ${lines[0]#* }))
        else
            _cpuprof_files "$partial"
        fi
        ;;
    *) COMPREPLY=("${lines[@]%%$'\t'*}") ;;
    esac
}

_cpuprofd() {
    local words=()
    _cpuprof_words
    local partial=${words[-1]}

    if [[ $partial == -* ]]; then
        mapfile -t COMPREPLY < <("${COMP_WORDS[0]/#\~/$HOME}" --help | grep -o -e '--[a-z-]*' | grep -e "^$partial")
    else
        _cpuprof_files "$partial"
    fi
}

complete -F _cpuprof cpuprof
complete -F _cpuprofd cpuprofd
