# Completion of cpuprofd for fish. The candidates come from its --help.

function __cpuprofd_options
    set -l words (commandline -opc)
    command $words[1] --help | string replace -rf -- '^  (--[a-z-]+)(?: \S+)? +(.*)' '$1\t$2'
end

complete -c cpuprofd -n 'string match -q -- "-*" (commandline -ct)' -a '(__cpuprofd_options)'
