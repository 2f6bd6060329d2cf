data = get_option('datadir')

# bash-completion loads the file that has the command's name.
foreach command : ['cpuprof', 'cpuprofd']
  install_data('cpuprof.bash', install_dir: data / 'bash-completion/completions', rename: command)
endforeach
install_data('cpuprof.fish', 'cpuprofd.fish', install_dir: data / 'fish/vendor_completions.d')
install_data('cpuprof.zsh', install_dir: data / get_option('zsh_completions'), rename: '_cpuprof')
