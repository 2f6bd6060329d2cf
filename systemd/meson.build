# systemd looks in lib/ under both /usr and /usr/local, whatever libdir is.
units = get_option('unit_dir')

foreach service : ['cpuprofd.service', 'cpuprof-push.service']
  configure_file(
    input: service + '.in',
    output: service,
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: units,
  )
endforeach
install_data('cpuprofd.socket', install_dir: units)
install_data('cpuprof.sysusers', install_dir: 'lib/sysusers.d', rename: 'cpuprof.conf')
# Not into /etc, where it would overwrite the administrator's file.
install_data('cpuprofd.conf', 'push.conf', install_dir: get_option('datadir') / 'doc/cpuprof/examples')
