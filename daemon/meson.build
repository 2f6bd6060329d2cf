executable('cpuprofd', 'main.c', dependencies: layer['daemon/serve'], install: true)
executable(
  'cpuprof-resolver',
  'resolver/main.c',
  dependencies: layer['daemon/resolver'],
  install: true,
  install_dir: resolver_dir,
)
