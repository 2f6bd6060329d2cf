# Completion of cpuprof for fish. The candidates come from the program's own tables of options.

function __cpuprof_complete
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    set -l prefix ''

    # --sort=co is completed as --sort co would be.
    if set -l parts (string match -r -- '^(--[^=]+)=(.*)' $partial)
        set -a words $parts[2]
        set partial $parts[3]
        set prefix $parts[2]=
    end

    set -l lines (command $words[1] complete $words[2..] "$partial" 2>/dev/null)
    switch "$lines[1]"
        case :files
            set lines (__fish_complete_path "$partial")
        case :users
            set lines (__fish_complete_users)
        case :hosts
            set lines (__fish_complete_user_at_hosts)
        case :pids
            set lines (__fish_complete_pids)
        case :units
            set lines (systemctl list-units --plain --no-legend -t service,scope 2>/dev/null | string split -f 1 ' ')
        case ':command *'
            set -l line (string escape -- $words) "$partial"
            set -l n (string split -f 2 ' ' $lines[1])
            set lines (complete -C "$line[-$n..]")
    end
    string join \n -- $prefix$lines
end

complete -c cpuprof -f -a '(__cpuprof_complete)'
