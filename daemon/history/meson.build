# All that needs no running daemon, for the tests too.
history_core = declare_dependency(
  link_with: static_library(
    'history',
    files('catalog.c', 'coarsen.c', 'ledger.c', 'plan.c', 'recall.c', 'relay.c', 'slice.c', 'thin.c'),
    dependencies: proto,
  ),
  dependencies: [proto, cc.find_library('m'), dependency('threads')],
)
