subdir('history')
subdir('resolve')

daemon_sources = files(
  'alarm.c',
  'collect/collector-round.c',
  'collect/collector.c',
  'collect/figures.c',
  'collect/processes.c',
  'collect/procfs.c',
  'collect/sampler.c',
  'collect/timers.c',
  'config.c',
  'history/history.c',
  'history/worker.c',
  'keep/cgroup-path.c',
  'keep/export.c',
  'keep/kernel-names.c',
  'keep/store.c',
  'keep/window-export.c',
  'keep/window.c',
  'serve/access.c',
  'serve/account.c',
  'serve/call.c',
  'serve/feed.c',
  'serve/listener.c',
  'serve/method-profile.c',
  'serve/method-status.c',
  'serve/methods.c',
  'serve/past.c',
  'serve/peer.c',
  'serve/server.c',
)
daemon_libraries = [
  proto,
  history_core,
  libbpf,
  dependency('libsystemd'),
  dependency('threads'),
  resolve_libraries,
]

daemon_core = declare_dependency(
  link_with: static_library('daemon', daemon_sources, resolve_sources, bpf_skeletons, dependencies: daemon_libraries),
  dependencies: daemon_libraries,
)
executable('cpuprofd', 'main.c', dependencies: daemon_core, install: true)
