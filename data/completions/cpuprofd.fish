# Completion of cpuprofd for fish. The candidates come from its --help.

complete -c cpuprofd -n 'string match -q -- "-*" (commandline -ct)' \
    -a '(command (commandline -opc)[1] --help | string replace -rf "^ +(?:-., )?(--[a-z-]+)(?: \S+)? *(.*)" \'$1\t$2\')'
