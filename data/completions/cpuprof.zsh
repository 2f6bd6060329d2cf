#compdef cpuprof cpuprofd
# Completion for zsh. The candidates come from the programs' own tables of options.

if [[ $service == cpuprofd ]]; then
    _gnu_generic
    return
fi

local -a before=("${(@Q)words[2,CURRENT-1]}") lines
# --sort=co is completed as --sort co would be.
if compset -P 1 '--*='; then
    before+=("${IPREFIX%=}")
fi

lines=(${(f)"$(${~words[1]} complete "${before[@]}" "$PREFIX" 2>/dev/null)"})
case $lines[1] in
:files) _files ;;
:users) _users ;;
:hosts) _user_at_host || _hosts ;;
:pids) _pids ;;
:units) compadd -- ${${(f)"$(systemctl list-units --plain --no-legend -t service,scope 2>/dev/null)"}%% *} ;;
:command*)
    local -i skipped=$((CURRENT - ${lines[1]#* }))
    shift skipped words
    ((CURRENT -= skipped))
    _normal
    ;;
*)
    lines=(${${${lines//:/\\:}%$'\t'}/$'\t'/:})
    _describe cpuprof lines
    ;;
esac
